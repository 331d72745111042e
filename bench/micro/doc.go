// Package micro holds Go benchmarks of rebuf's pool and Buffer beside grpc-go's,
// with no network.
package micro
