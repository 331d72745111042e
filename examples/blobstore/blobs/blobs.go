// Package blobs serves a folder over the google.bytestream.ByteStream API, and
// is a client for it.
//
// Both sides use rebuf in the same two ways. The sender reads the file with
// Recycler.Chunks, so gRPC sends each chunk by reference. The receiver runs in
// a scope, so each chunk is borrowed until the next Recv; it writes the chunk
// out before then, and keeps nothing.
package blobs

import (
	"io"
	"iter"

	"github.com/rebuf/rebuf"
)

const chunkSize = 256 << 10

// ScopedMethods names the methods whose messages this package never keeps.
// Pass them to rebuf.WithScopes on both sides.
func ScopedMethods() []string {
	return []string{
		"/google.bytestream.ByteStream/Read",
		"/google.bytestream.ByteStream/Write",
	}
}

// chunks yields src in pieces, each read-only and valid inside the loop body.
// Without a Recycler it refills one buffer, the best that stock gRPC allows.
func chunks(r *rebuf.Recycler, src io.Reader) iter.Seq2[[]byte, error] {
	if r != nil {
		return r.Chunks(src, chunkSize)
	}
	return func(yield func([]byte, error) bool) {
		buf := make([]byte, chunkSize)
		for {
			n, err := src.Read(buf)
			if n > 0 && !yield(buf[:n], nil) {
				return
			}
			if err != nil {
				if err != io.EOF { // an error that wraps io.EOF is a broken source
					yield(nil, err)
				}
				return
			}
		}
	}
}
