// Package services tests and measures rebuf in real, unmodified services: containerd's
// content store, bazel-remote, etcd and go-control-plane. It has only tests.
//
// It is a module outside the workspace, so that what the services require does not raise
// the versions that the other modules test. Run it with GOWORK=off.
package services
