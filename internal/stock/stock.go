// Package stock remembers gRPC's own buffer pool, so that rebuf can tell it from one that the
// application has set.
//
// It must import nothing but package mem. Go initializes the ready packages in the order of
// their paths, so this one then comes before package grpc, and therefore before any code that
// can set a default pool.
package stock

import "google.golang.org/grpc/mem"

// Pool is the default pool that gRPC starts with.
var Pool = mem.DefaultBufferPool()
