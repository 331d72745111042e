package compress_test

import (
	"bytes"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc/encoding"
	"pgregory.net/rapid"

	"github.com/rebuf/rebuf/compress/gzip"
	"github.com/rebuf/rebuf/compress/internal/compresstest"
	"github.com/rebuf/rebuf/compress/snappy"
	"github.com/rebuf/rebuf/compress/zstd"
	"github.com/rebuf/rebuf/internal/testutil"
)

type format struct {
	name      string
	register  func() error
	atLevel   func(level int) error
	levels    []int // from the largest output to the smallest
	badLevels []int
	library   string // the directory of its klauspost package
}

var formats = []format{
	{
		name: gzip.Name, library: "flate", levels: []int{0, 1, -1, 9}, badLevels: []int{-2, 10},
		register: func() error { return gzip.Register() },
		atLevel:  func(level int) error { return gzip.Register(gzip.WithLevel(level)) },
	},
	{
		name: zstd.Name, library: "zstd", levels: []int{1, 10, 22}, badLevels: []int{-1, 0, 23},
		register: func() error { return zstd.Register() },
		atLevel:  func(level int) error { return zstd.Register(zstd.WithLevel(level)) },
	},
	{
		name: snappy.Name, library: "s2", levels: []int{1, 2, 3}, badLevels: []int{0, 4},
		register: func() error { return snappy.Register() },
		atLevel:  func(level int) error { return snappy.Register(snappy.WithLevel(level)) },
	},
}

// fresh registers the format with its defaults and no idle state.
func (f format) fresh(t testing.TB) encoding.Compressor {
	t.Helper()
	return compresstest.Registered(t, f.name, f.register())
}

// eachFormat runs test on a fresh compressor of each format.
func eachFormat(t *testing.T, test func(*testing.T, encoding.Compressor)) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) { test(t, f.fresh(t)) })
	}
}

func TestRoundTripAroundBlockSizes(t *testing.T) {
	text, random := compresstest.Text(1, 1<<20+1), testutil.Pattern(1, 1<<20+1)
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		for _, edge := range []int{1, 1 << 10, 32 << 10, 64 << 10, 128 << 10, 1 << 20} {
			for size := edge - 1; size <= edge+1; size++ {
				for _, data := range [][]byte{text[:size], random[:size], make([]byte, size)} {
					header := min(size, 4)
					compresstest.WantContent(t, c, compresstest.Compress(t, c, data[:header], data[header:]), data)
				}
			}
		}
	})
}

func TestRoundTripHoweverCut(t *testing.T) {
	data := slices.Concat(compresstest.Text(1, 100<<10), testutil.Pattern(1, 140<<10), make([]byte, 60<<10))
	lengths := rapid.SliceOfN(rapid.OneOf(rapid.IntRange(0, 9), rapid.IntRange(0, 150<<10)), 0, 4)
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		rapid.Check(t, func(rt *rapid.T) {
			start := rapid.IntRange(0, len(data)).Draw(rt, "start")
			want := data[start : len(data)-rapid.IntRange(0, len(data)-start).Draw(rt, "dropped")]
			var writes [][]byte
			for _, piece := range testutil.Cut(want, append(lengths.Draw(rt, "writes"), 500)) {
				writes = append(writes, piece.ReadOnlyData())
			}
			message := compresstest.Compress(t, c, writes...)
			src := testutil.Cut(message, append(lengths.Draw(rt, "frames"), 500)).Reader()
			got, err := compresstest.Decompress(c, src, len(want)+1)
			if err != nil || !bytes.Equal(got, want) || src.Remaining() > 0 {
				rt.Fatalf("got %d of %d bytes, error %v, %d bytes unread", len(got), len(want), err, src.Remaining())
			}
		})
	})
}

func TestReadersKeepTheContractOfIO(t *testing.T) {
	data := append(compresstest.Text(1, 70<<10), testutil.Pattern(1, 70<<10)...)
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		message := compresstest.Compress(t, c, data)
		for _, wrap := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			r, err := c.Decompress(wrap(bytes.NewReader(message)))
			if err != nil {
				t.Fatal(err)
			}
			if err := iotest.TestReader(r, data); err != nil {
				t.Errorf("%.200s", err)
			}
		}
	})
}

func TestConcatenatedMessagesAreOne(t *testing.T) {
	first, second := compresstest.Text(1, 200<<10), testutil.Pattern(2, 100)
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		message := slices.Concat(compresstest.Compress(t, c, first), compresstest.Compress(t, c), compresstest.Compress(t, c, second))
		compresstest.WantContent(t, c, message, slices.Concat(first, second))
	})
}

func TestConcurrentMessages(t *testing.T) {
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		var group sync.WaitGroup
		for worker := range 8 {
			group.Go(func() {
				t.Run("worker", func(t *testing.T) {
					for i := range 10 {
						data := compresstest.Text(worker*100+i, 20_000*i)
						compresstest.WantContent(t, c, compresstest.Compress(t, c, data), data)
					}
				})
			})
		}
		group.Wait()
	})
}

func TestHigherLevelsCompressMore(t *testing.T) {
	data := compresstest.Text(1, 150<<10)
	for _, f := range formats {
		previous := 2 * len(data)
		for _, level := range f.levels {
			c := compresstest.Registered(t, f.name, f.atLevel(level))
			message := compresstest.Compress(t, c, data)
			compresstest.WantContent(t, c, message, data)
			sharesASetting := f.name == zstd.Name && level == 22 // in older versions of the library
			if len(message) > previous || len(message) == previous && !sharesASetting {
				t.Errorf("%s level %d makes %d bytes, and the level before %d", f.name, level, len(message), previous)
			}
			previous = len(message)
		}
	}
}

func TestBadLevelRegistersNothing(t *testing.T) {
	for _, f := range formats {
		before := f.fresh(t)
		for _, level := range f.badLevels {
			if err := f.atLevel(level); err == nil || !strings.Contains(err.Error(), f.name+": level") {
				t.Errorf("%s level %d: error %v", f.name, level, err)
			}
			if encoding.GetCompressor(f.name) != before {
				t.Errorf("%s level %d replaced the compressor", f.name, level)
			}
		}
	}
}

func TestEachPackageLinksOnlyItsFormat(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip(err)
	}
	for _, f := range formats {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "./"+f.name).Output()
		if err != nil {
			t.Fatal(err)
		}
		for _, other := range formats {
			linked := slices.Contains(strings.Fields(string(out)), "github.com/klauspost/compress/"+other.library)
			if linked != (other.name == f.name) {
				t.Errorf("%s links %s: %t", f.name, other.library, linked)
			}
		}
	}
}
