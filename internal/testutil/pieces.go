package testutil

import (
	"bytes"
	"slices"

	"google.golang.org/grpc/mem"
)

// Cut returns a copy of data in pieces whose lengths, which may be 0, repeat
// those given. With no positive length it returns one piece.
func Cut[Length byte | int](data []byte, lengths []Length) (pieces mem.BufferSlice) {
	if len(lengths) == 0 || slices.Max(lengths) == 0 {
		return mem.BufferSlice{mem.SliceBuffer(bytes.Clone(data))}
	}
	for i := 0; len(data) > 0; i++ {
		n := min(int(lengths[i%len(lengths)]), len(data))
		pieces = append(pieces, mem.SliceBuffer(bytes.Clone(data[:n])))
		data = data[n:]
	}
	return pieces
}

// Frames returns a copy of data in the pieces that gRPC's transport delivers.
func Frames(data []byte) mem.BufferSlice { return Cut(data, []int{16 << 10}) }
