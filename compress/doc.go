// Package compress is the home of rebuf's gRPC compressors. Each format has a
// package of its own, so that a program links only what it imports:
// [github.com/rebuf/rebuf/compress/gzip],
// [github.com/rebuf/rebuf/compress/zstd] and
// [github.com/rebuf/rebuf/compress/snappy].
//
// They go by the names that other implementations use on the wire, and work
// with or without a Recycler. Their state is recycled when a message ends; idle
// state has a cap, and goes within 20 seconds of its last use. They start no
// goroutines to compress or decompress, and a decompressor's memory follows the
// output that gRPC has accepted, never a size that the sender declares.
package compress
