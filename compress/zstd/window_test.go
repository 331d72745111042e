package zstd

import (
	"bytes"
	"io"
	"math"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"

	"github.com/rebuf/rebuf/compress/internal/compresstest"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestWindowOverTheCapIsRefusedBeforeAllocation(t *testing.T) {
	small := zeros(t, zstd.Header{WindowSize: 1 << 10}, 1, 1)
	for name, message := range map[string][]byte{
		"just over":       []byte(magic + "\x00\x69\x01\x00\x00"), // 9 MiB
		"largest":         []byte(magic + "\x00\xff\x01\x00\x00"),
		"segment":         zeros(t, zstd.Header{SingleSegment: true, FrameContentSize: defaultMaxWindow + 1}, 1, 1),
		"largest segment": zeros(t, zstd.Header{SingleSegment: true, FrameContentSize: math.MaxUint64}, 1, 1),
		"second frame":    slices.Concat(small, zeros(t, zstd.Header{WindowSize: 256 << 20}, 1, 1)),
	} {
		t.Run(name, func(t *testing.T) {
			c := fresh(t)
			if got := compresstest.Allocated(func() { compresstest.WantError(t, c, message, "WithMaxWindow") }); got > 1<<20 {
				t.Errorf("allocated %d bytes", got)
			}
		})
	}
}

func TestCapAdmitsItsOwnFramesAndNoLarger(t *testing.T) {
	data := compresstest.Text(1, 300<<10)
	for _, window := range []int{1 << 10, 64 << 10, 256 << 10, 16 << 20} {
		c := fresh(t, WithMaxWindow(window), WithLevel(6))
		for _, size := range []int{1, 1 << 10, 1<<10 + 1, 64 << 10, len(data)} {
			compresstest.WantContent(t, c, compresstest.Compress(t, c, data[:size]), data[:size])
		}
		compresstest.WantContent(t, c, zeros(t, zstd.Header{WindowSize: uint64(window)}, 1, 1), []byte{0})
		compresstest.WantError(t, c, zeros(t, zstd.Header{WindowSize: 2 * uint64(window)}, 1, 1), "WithMaxWindow")
	}
}

// Each reader stops at a receive limit and stays open, as if all were concurrent.
func TestMemoryFollowsOutputAndNotTheHeader(t *testing.T) {
	const (
		readers = 8
		window  = 64 << 20
		blocks  = 8 << 10 // 1 GiB
	)
	for name, header := range map[string]zstd.Header{
		"window":       {WindowSize: window},
		"segment":      {SingleSegment: true, FrameContentSize: window},
		"content size": {WindowSize: window, FrameContentSize: 1 << 40},
	} {
		bomb := zeros(t, header, blocks, maxBlock)
		for _, limit := range []int{1, 256 << 10, 4 << 20} {
			c, before := fresh(t, WithMaxWindow(window)), testutil.LiveHeap()
			var open []io.Reader
			for range readers {
				r := compresstest.Open(t, c, bomb)
				if _, err := io.CopyN(io.Discard, r, int64(limit)); err != nil {
					t.Fatal(err)
				}
				open = append(open, r)
			}
			// The window is up to twice the output, and older libraries allocate twice that.
			if each := (testutil.LiveHeap() - before) / readers; each > 4*limit+1<<20 {
				t.Errorf("%s: a reader holds %d bytes after returning %d", name, each, limit)
			}
			runtime.KeepAlive(open)
		}
	}
}

// farRepeat returns content whose end refers to its start, distance bytes back.
func farRepeat(distance int) []byte {
	start := testutil.Pattern(distance, 20<<10)
	return slices.Concat(start, make([]byte, distance-len(start)), start, compresstest.Text(1, 10<<10))
}

func TestGrowingWindowKeepsAllHistory(t *testing.T) {
	whole, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	for _, edge := range []int{firstAllowance, 2 * firstAllowance, 4 << 20} {
		for _, distance := range []int{edge - maxBlock, edge - 1, edge, edge + 1, edge + maxBlock - 1} {
			data := farRepeat(distance)
			for _, message := range [][]byte{streamed(t, data), whole.EncodeAll(data, nil)} {
				if len(message) > 30<<10 {
					t.Fatalf("the encoder did not refer %d bytes back", distance)
				}
				c := fresh(t)
				compresstest.WantContent(t, c, message, data)
				compresstest.WantContent(t, c, message, data)
			}
		}
	}
}

// A short first block leaves the later ones astride each size of window.
func TestWindowGrowsBeforeTheBlockThatCrossesIt(t *testing.T) {
	data := farRepeat(firstAllowance + 1)
	var message bytes.Buffer
	w, err := zstd.NewWriter(&message, zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	const first = 100 << 10
	if _, err := w.Write(data[:first]); err != nil {
		t.Fatal(err)
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	compresstest.WriteAll(t, w, data[first:])
	compresstest.WantContent(t, fresh(t), message.Bytes(), data)
}

func TestWindowGrowsUnderAnyReadsAndFrames(t *testing.T) {
	first, second := farRepeat(300<<10), slices.Concat(testutil.Pattern(1, 300<<10), farRepeat(700<<10))
	message := slices.Concat(streamed(t, first), skippable(first[:10]), streamed(t, second), streamed(t, first))
	r, err := fresh(t).Decompress(iotest.HalfReader(bytes.NewReader(message)))
	if err != nil {
		t.Fatal(err)
	}
	if err := iotest.TestReader(r, slices.Concat(first, second, first)); err != nil {
		t.Errorf("%.200s", err)
	}
}

func TestEarnedWindowIsKept(t *testing.T) {
	testutil.SkipAllocationTest(t)
	c, message := fresh(t), streamed(t, compresstest.Text(1, 2<<20))
	got := testutil.WarmBytesPerRun(3, func() {
		if _, err := io.Copy(io.Discard, compresstest.Open(t, c, message)); err != nil {
			t.Fatal(err)
		}
	})
	if got > 20<<10 {
		t.Errorf("%d bytes for each message", got)
	}
}

// Whatever the library decodes with the whole window, a growing one decodes too.
func FuzzAgainstTheLibrary(f *testing.F) {
	const limit = 2 << 20
	phrase := []byte("a phrase that comes again after a long silence")
	f.Add(streamed(f, compresstest.Text(1, 2000)))
	f.Add(streamed(f, slices.Concat(phrase, make([]byte, 600<<10), phrase), zstd.WithEncoderCRC(false)))
	f.Add(slices.Concat(skippable(phrase), zeros(f, zstd.Header{WindowSize: 1 << 20}, 5, maxBlock)))
	library, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(defaultMaxWindow))
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		if err := library.Reset(bytes.NewReader(message)); err != nil {
			t.Fatal(err)
		}
		want, wantErr := io.ReadAll(io.LimitReader(library, limit))
		got, err := compresstest.Decompress(fresh(t), bytes.NewReader(message), limit)
		if wantErr == nil && (err != nil || !bytes.Equal(got, want)) {
			t.Errorf("got %d bytes and error %v, and the library %d bytes", len(got), err, len(want))
		}
	})
}
