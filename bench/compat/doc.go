// Package compat sets rebuf's compressors beside their peers: grpc-go's own gzip,
// and github.com/mostynb/go-grpc-compression for zstd and snappy. Its tests check
// that each reads what the other writes, and its benchmarks compare them without
// a network:
//
//	go test -run '^$' -bench . ./bench/compat
package compat
