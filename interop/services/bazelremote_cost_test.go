package services

import (
	"errors"
	"io"
	"testing"
)

// largeSources are three files, of 2.6 MiB in all. The server allocates 1 MiB of scratch space for
// each blob that it stores, whatever its size. So scopes halve the garbage of this batch, but what
// they save on small files is less than that varies by.
const largeSources = "src/cmd/compile/internal/ssa/rewrite[AM]*64.go"

var bazelMethods = []string{streamWrite, streamRead, batchUpdate}

// BenchmarkBazelRemote moves the go command, and a batch of large files. Only the server is
// stock or scoped. The figures include the client, which is scoped on both sides so that
// it costs the same and little. The cache compresses what it stores, as by default.
func BenchmarkBazelRemote(b *testing.B) {
	b.Run("upload", func(b *testing.B) { compare(b, bazelMethods, bazelUpload) })
	b.Run("download", func(b *testing.B) { compare(b, bazelMethods, bazelDownload) })
	b.Run("batch", func(b *testing.B) { compare(b, bazelMethods, bazelBatchUpload(largeSources)) })
}

func TestBazelRemoteAllocations(t *testing.T) {
	checkBudgets(t, bazelMethods, []budget{
		{name: "upload", load: bazelUpload, atMost: 0.25, saving: 0.7},
		// The server receives no payload, and allocates one 2 MiB buffer for each call.
		{name: "download", load: bazelDownload, atMost: 0.4, saving: -0.2},
		{name: "batch", load: bazelBatchUpload(largeSources), atMost: 1.6, saving: 0.5},
	})
}

func startForCost(tb testing.TB, newSide setup, cacheSize int64) *bazelRemote {
	tb.Helper()
	server, client := newSide(tb, streamWrite, batchUpdate), newSide(tb, streamRead)
	if client.recycler == nil {
		client = forced(tb, streamRead) // Install would reach the stock server too
	}
	return startBazelRemote(tb, server, client, cacheSize)
}

// bazelUpload has a cache so small that each version is evicted before its turn comes again.
func bazelUpload(tb testing.TB, newSide setup) (func() error, int64) {
	large := largeFile(tb)
	b := startForCost(tb, newSide, (concurrency+1)*large.size())
	versions := newRotation(large, 16)
	upload := func(f file) error {
		if b.has(tb.Context(), f) {
			return errors.New("the cache has the blob already, so the server would skip the upload")
		}
		return b.upload(tb.Context(), encode(f, identity))
	}
	return func() error { return versions.next(upload) }, large.size()
}

func bazelDownload(tb testing.TB, newSide setup) (func() error, int64) {
	b := startForCost(tb, newSide, roomyCache)
	item := encode(largeFile(tb), identity)
	must(tb, b.upload(tb.Context(), item))
	return func() error {
		size, err := b.download(tb.Context(), item, io.Discard)
		if err == nil && size != item.size() {
			return io.ErrUnexpectedEOF
		}
		return err
	}, item.size()
}

// bazelBatchUpload repeats one batch, which the server stores afresh each time.
func bazelBatchUpload(pattern string) workload {
	return func(tb testing.TB, newSide setup) (func() error, int64) {
		b := startForCost(tb, newSide, roomyCache)
		blobs, size := encodeAll(toolchainFiles(tb, pattern), identity)
		return func() error { return b.uploadBatch(tb.Context(), blobs) }, size
	}
}
