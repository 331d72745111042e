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
//
// # Received messages
//
// Output over gRPC's receive limit gives ResourceExhausted. Input that is truncated, corrupt or
// followed by garbage gives Internal, with the cause, and so does a zstd window over the cap. Later
// messages are unaffected. Several gzip members, zstd frames or snappy streams are joined, and
// skippable ones are skipped. No bytes at all are an empty message in zstd and snappy, and an error
// in gzip. zstd dictionaries and S2's extended format are refused. A zstd frame need not have a
// checksum, but rebuf always sends one. It declares its content size only under 128 KiB, so the
// receiver needs a decoder that streams.
//
// # Memory
//
// The bounds are for each message, so also limit how many arrive at once. A gzip or snappy decoder
// has a small, fixed size. A zstd decoder takes at most twice the output that gRPC has read, plus a
// fixed part, and twice that with older versions of klauspost/compress. A zstd encoder uses a window
// of 512 KiB up to level 5, 2 MiB up to level 9 and 4 MiB above, where it holds tens of megabytes.
//
// Each format keeps at most 64 MiB of idle encoders, and as much of idle decoders; above 16 cores,
// 4 MiB for each core. That gives way to the memory limit. A zstd decoder that was made in a
// testing/synctest bubble serves only one message, so measure allocations outside bubbles.
package compress
