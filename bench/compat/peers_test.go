package compat

import (
	"go/build"
	"io"
	"os"
	"path/filepath"
	"testing"

	_ "github.com/mostynb/go-grpc-compression/snappy"
	_ "github.com/mostynb/go-grpc-compression/zstd"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/compress/gzip"
	"github.com/rebuf/rebuf/compress/snappy"
	"github.com/rebuf/rebuf/compress/zstd"
	"github.com/rebuf/rebuf/internal/testutil"
)

// A format has the peer, taken from the registry as the imports above left it,
// and the means to replace it with rebuf's compressor.
type format struct {
	peer     encoding.Compressor
	register func() error
	atLevel  func(level int) error
	levels   []int // one for each distinct setting
}

var formats = []format{
	newFormat(gzip.Name, gzip.Register, gzip.WithLevel, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9),
	newFormat(zstd.Name, zstd.Register, zstd.WithLevel, 1, 3, 6, 10, 18),
	newFormat(snappy.Name, snappy.Register, snappy.WithLevel, 1, 2, 3),
}

func newFormat[Option any](name string, register func(...Option) error, withLevel func(int) Option, levels ...int) format {
	return format{
		peer:     encoding.GetCompressor(name),
		register: func() error { return register() },
		atLevel:  func(level int) error { return register(withLevel(level)) },
		levels:   levels,
	}
}

// registered returns rebuf's compressor, given the result of registering it.
func (f format) registered(t testing.TB, err error) encoding.Compressor {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	ours := encoding.GetCompressor(f.peer.Name())
	if ours == f.peer {
		t.Fatal("the peer is still registered")
	}
	return ours
}

type corpus struct {
	name string
	data []byte
}

// corpora returns size bytes each of Go source, of the Go API listings, which
// repeat themselves as logs do, and of incompressible bytes.
func corpora(t testing.TB, size int) []corpus {
	return []corpus{
		{"source", toolchainText(t, "src/runtime/*.go", size)},
		{"listing", toolchainText(t, "api/go1*.txt", size)},
		{"random", testutil.Pattern(1, size)},
	}
}

func toolchainText(t testing.TB, pattern string, size int) []byte {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(build.Default.GOROOT, pattern))
	if err != nil {
		t.Fatal(err)
	}
	var text []byte
	for _, name := range names {
		content, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if text = append(text, content...); len(text) >= size {
			return text[:size]
		}
	}
	t.Skipf("the Go toolchain has under %d bytes in %s", size, pattern)
	return nil
}

// compress does as gRPC does for a message whose payload is sent by reference.
// The caller frees the result.
func compress(t testing.TB, c encoding.Compressor, data []byte) mem.BufferSlice {
	var out mem.BufferSlice
	w, err := c.Compress(mem.NewWriter(&out, mem.DefaultBufferPool()))
	if err != nil {
		t.Fatal(err)
	}
	header := min(len(data), 4)
	for _, piece := range [][]byte{data[:header], data[header:]} {
		if _, err := w.Write(piece); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out
}

// decompress does as gRPC does under its default receive limit. The caller frees
// the result.
func decompress(t testing.TB, c encoding.Compressor, in mem.BufferSlice) mem.BufferSlice {
	r, err := c.Decompress(in.Reader())
	if err != nil {
		t.Fatal(err)
	}
	if closer, ok := r.(io.Closer); ok {
		defer closer.Close()
	}
	out, err := mem.ReadAll(io.LimitReader(r, 4<<20+1), mem.DefaultBufferPool())
	if err != nil {
		t.Fatal(err)
	}
	return out
}
