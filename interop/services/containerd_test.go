package services

import (
	"context"
	"testing"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/errdefs"
)

// longRead is a buffer for many messages. A call of one message recycles nothing.
const longRead = 16 * containerdChunk

// reads returns how many calls it takes to download the files.
func reads(bufferSize int, files ...file) int {
	calls := 0
	for _, f := range files {
		calls += (len(f.data) + bufferSize - 1) / bufferSize
	}
	return calls
}

func TestContainerdMovesFiles(t *testing.T) {
	files := mixedFiles(t)
	eachSetup(t, strict, func(t *testing.T, newSide setup) {
		c := startContainerd(t, newSide)
		must(t, concurrently(files, func(f file) error {
			if err := c.upload(t.Context(), f); err != nil {
				return err
			}
			return c.verify(t.Context(), f, longRead)
		}))
		c.server.wantRecycled(t, contentWrite, len(files), totalSize(files))
		c.client.wantRecycled(t, contentRead, reads(longRead, files...), totalSize(files))
	})
}

// The client makes a call for each Read, and a stream's last message is never recycled.
func TestContainerdShortReadsRecycleNothing(t *testing.T) {
	f := largeFile(t)
	eachSetup(t, checked, func(t *testing.T, newSide setup) {
		c := startContainerd(t, newSide)
		must(t, c.upload(t.Context(), f))
		must(t, c.verify(t.Context(), f, containerdChunk))
		stats := c.client.settled(t, contentRead)
		if stats.Calls != uint64(reads(containerdChunk, f)) {
			t.Errorf("want a call for each read, got %+v", stats)
		}
		if stats.RecycledBytes != 0 {
			t.Errorf("want no bytes recycled, got %+v", stats)
		}
	})
}

func TestContainerdResumesAnInterruptedUpload(t *testing.T) {
	const written = 3 * containerdChunk
	f := largeFile(t)
	eachSetup(t, strict, func(t *testing.T, newSide setup) {
		c := startContainerd(t, newSide)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		writer, err := c.remote.Writer(ctx, content.WithRef(f.hash), content.WithDescriptor(descriptor(f)))
		must(t, err)
		for offset := 0; offset < written; offset += containerdChunk {
			_, err := writer.Write(f.data[offset : offset+containerdChunk])
			must(t, err)
		}
		interrupt()
		c.server.wantOneAbandoned(t, contentWrite)
		partial, err := c.remote.Status(t.Context(), f.hash)
		must(t, err)
		if partial.Offset != written {
			t.Errorf("the store has %d bytes to resume from, want %d", partial.Offset, written)
		}

		must(t, c.upload(t.Context(), f))
		must(t, c.verify(t.Context(), f, longRead))
		c.server.wantRecycled(t, contentWrite, 1, f.size())
	})
}

func TestContainerdRefusesAWrongDigest(t *testing.T) {
	f := largeFile(t)
	eachSetup(t, strict, func(t *testing.T, newSide setup) {
		c := startContainerd(t, newSide)
		if err := c.upload(t.Context(), f.corrupted()); !errdefs.IsFailedPrecondition(err) {
			t.Errorf("upload = %v, want a failed precondition", err)
		}
		c.server.wantOneAbandoned(t, contentWrite)
		if _, err := c.local.Info(t.Context(), descriptor(f).Digest); !errdefs.IsNotFound(err) {
			t.Errorf("Info = %v, want the blob not found", err)
		}

		must(t, c.remote.Abort(t.Context(), f.hash))
		must(t, c.upload(t.Context(), f))
		must(t, c.verify(t.Context(), f, longRead))
		c.server.wantRecycled(t, contentWrite, 1, f.size())
	})
}
