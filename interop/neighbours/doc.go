// Package neighbours tests rebuf beside the software that shares a process or a
// connection with it: Python's grpcio, common gRPC middleware and services,
// grpc-gateway, and net/http's reverse proxy. It has only tests.
package neighbours
