package services

import (
	"context"
	"io"
	"testing"
)

var containerdMethods = []string{contentWrite, contentRead}

// BenchmarkContainerd moves the go command. The client is containerd's own, so it is part
// of the set-up: both ends are stock or both are scoped, and the figures are their sum.
// The download reads 1 MiB at a time, as content.Copy does, which leaves scopes nothing to recycle.
func BenchmarkContainerd(b *testing.B) {
	b.Run("upload", func(b *testing.B) { compare(b, containerdMethods, containerdUpload) })
	b.Run("download", func(b *testing.B) { compare(b, containerdMethods, containerdDownload(containerdChunk)) })
}

func TestContainerdAllocations(t *testing.T) {
	checkBudgets(t, containerdMethods, []budget{
		{name: "upload", load: containerdUpload, atMost: 0.15, saving: 0.8},
		{name: "long reads", load: containerdDownload(longRead), atMost: 0.25, saving: 0.7},
		// Each message is a stream's last, so scopes save nothing, and must cost little.
		{name: "short reads", load: containerdDownload(containerdChunk), atMost: 1.25, saving: -0.2},
	})
}

// containerdUpload deletes each blob from the store again, which fails if it never arrived.
func containerdUpload(tb testing.TB, newSide setup) (func() error, int64) {
	c := startContainerd(tb, newSide)
	large := largeFile(tb)
	versions := newRotation(large, concurrency)
	upload := func(f file) error {
		ctx, cancel := context.WithCancel(tb.Context())
		defer cancel() // the client does not read its stream to the end, so only this frees it
		if err := c.upload(ctx, f); err != nil {
			return err
		}
		return c.local.Delete(ctx, descriptor(f).Digest)
	}
	return func() error { return versions.next(upload) }, large.size()
}

// containerdDownload reads bufferSize at a time, into buffers that it reuses.
func containerdDownload(bufferSize int) workload {
	return func(tb testing.TB, newSide setup) (func() error, int64) {
		c := startContainerd(tb, newSide)
		f := largeFile(tb)
		must(tb, c.upload(tb.Context(), f))
		buffers := make(chan []byte, concurrency)
		for range concurrency {
			buffers <- make([]byte, bufferSize)
		}
		return func() error {
			buf := <-buffers
			defer func() { buffers <- buf }()
			return c.download(tb.Context(), f, io.Discard, buf)
		}, f.size()
	}
}
