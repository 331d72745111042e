package rebuf_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"weak"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestLastHandleReturnsTheBytes(t *testing.T) {
	g := newRig(t)
	want := testutil.Pattern(1, payloadSize)
	head := g.r.NewBuffer(payloadSize)
	copy(head.Bytes(), want)
	whole, middle := head.Ref(), head.Slice(10, 20)
	tail := head.Split(100)
	for _, c := range []struct {
		buf  rebuf.Buffer
		want []byte
	}{{head, want[:100]}, {whole, want}, {tail, want[100:]}, {middle, want[10:20]}} {
		testutil.Churn(g.pool)
		if got := c.buf.Bytes(); !bytes.Equal(got[:cap(got)], c.want) || c.buf.Len() != len(c.want) {
			t.Errorf("a handle to %d bytes shows others", len(c.want))
		}
		if stats := g.r.Stats(); stats.Pool.IdleBytes != 0 || stats.BorrowedBytes != payloadSize {
			t.Errorf("with a handle left, %d bytes are idle and %d borrowed", stats.Pool.IdleBytes, stats.BorrowedBytes)
		}
		c.buf.Release()
	}
	if stats := g.r.Stats(); stats.Pool.IdleBytes < payloadSize || stats.BorrowedBytes != 0 {
		t.Errorf("at the end, %d bytes are idle and %d borrowed", stats.Pool.IdleBytes, stats.BorrowedBytes)
	}
}

func TestFreezeCoversEveryHandle(t *testing.T) {
	r := rebuf.New()
	buf := r.NewBuffer(payloadSize)
	buf.Slice(0, 1).Freeze()
	testutil.WantPanic(t, "frozen", func() { buf.Bytes() })
	testutil.WantPanic(t, "frozen", func() { r.Wrap(nil, nil).Bytes() })

	small := r.NewBuffer(8)
	small.Freeze()
	small.Release()
	if len(r.NewBuffer(8).Bytes()) != 8 {
		t.Error("a new buffer is not writable")
	}
}

func TestStaleHandlePanicsAndHarmsNoOther(t *testing.T) {
	g := newRig(t)
	stale := g.r.NewBuffer(payloadSize)
	stale.Release()
	successor := g.r.NewBuffer(payloadSize) // takes over the handle's state, and the bytes
	kept := filled(1, successor.Bytes())
	for name, use := range map[string]func(){
		"Release": stale.Release,
		"Len":     func() { stale.Len() },
		"Bytes":   func() { stale.Bytes() },
		"Freeze":  func() { stale.Freeze() },
		"Ref":     func() { stale.Ref() },
		"Slice":   func() { stale.Slice(0, 0) },
		"Split":   func() { stale.Split(0) },
		"Hold":    func() { rebuf.ScopeFrom(t.Context()).Hold(stale) },
	} {
		testutil.WantPanic(t, name+" of a Buffer that was already released", use)
	}
	g.check("the successor", kept)
	successor.Release()
}

func TestBadArgumentsNameTheCause(t *testing.T) {
	r := rebuf.New()
	buf := r.NewBuffer(4)
	_, scope := r.NewScope(t.Context())
	src := strings.NewReader("")
	for want, f := range map[string]func(){
		"negative size -1":                    func() { r.NewBuffer(-1) },
		"negative size -2":                    func() { scope.Alloc(-2) },
		"negative size -3":                    func() { rebuf.ScopeFrom(t.Context()).Alloc(-3) },
		"negative size -4":                    func() { _, _ = r.ReadAll(src, -4) },
		"negative size -5":                    func() { _, _ = r.ReadAllLimit(src, 0, -5) },
		"negative size -6":                    func() { r.NewDirtyBuffer(-6) },
		"negative size -7":                    func() { scope.AllocDirty(-7) },
		"chunk size 0":                        func() { r.Chunks(src, 0) },
		"Slice(2, 5) of a Buffer of length 4": func() { buf.Slice(2, 5) },
		"Slice(3, 2)":                         func() { buf.Slice(3, 2) },
		"Split(-1)":                           func() { buf.Split(-1) },
		"Split(1) of a Buffer of length 0":    func() { rebuf.Buffer{}.Split(1) },
		"nil pool":                            func() { rebuf.WithPool(nil) },
		"threshold 0":                         func() { rebuf.WithPayloadThreshold(0) },
		"needs a name":                        func() { r.AppendCodec("", nil, nil) },
	} {
		testutil.WantPanic(t, want, f)
	}
	for _, name := range []string{"", "Get", "pkg.Svc/Get", "/pkg.Svc.Get", "/pkg.Svc/", "//Get", "/a/b/c", "/pkg.Svc/*", "/pkg.Svc/Get "} {
		testutil.WantPanic(t, fmt.Sprintf("malformed method name %q", name), func() { rebuf.WithScopes(name) })
	}
}

func TestZeroBufferIsEmpty(t *testing.T) {
	var buf rebuf.Buffer
	buf.Release()
	if buf.Len()+len(buf.Bytes())+len(buf.Freeze())+buf.Ref().Len()+buf.Slice(0, 0).Len()+buf.Split(0).Len() != 0 {
		t.Error("the zero Buffer has bytes")
	}
}

func TestWarmBuffersAllocateNothing(t *testing.T) {
	testutil.SkipAllocationTest(t)
	r := rebuf.New()
	allocs := testing.AllocsPerRun(100, func() {
		buf := r.NewBuffer(payloadSize)
		rest := buf.Split(100)
		rest.Slice(1, 2).Release()
		rest.Freeze()
		buf.Release()
		rest.Release()
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestGoroutinesShareAHandle(t *testing.T) {
	g := newRig(t)
	buf := g.r.NewBuffer(payloadSize)
	filled(1, buf.Bytes())
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			ref := buf.Ref()
			defer ref.Release()
			g.check("a shared buffer", &blob{Id: 1, Data: ref.Freeze()})
		})
	}
	wg.Wait()
	buf.Release()
	g.awaitBorrowed(0)
}

func TestForgottenMemoryGoesToTheCollector(t *testing.T) {
	g := newRig(t)
	_, scope := g.r.NewScope(t.Context())
	kept := filled(1, scope.Alloc(payloadSize))
	forgotten := weak.Make(&g.r.NewBuffer(payloadSize).Freeze()[0])
	var unmapped atomic.Bool
	mapped := g.r.Wrap(make([]byte, payloadSize), func() { unmapped.Store(true) }).Freeze()
	testutil.CollectUntil(t, "it is collected", func() bool { return forgotten.Value() == nil && g.r.Stats().BorrowedBytes == 0 })
	g.check("a slice of an unclosed scope", kept)

	var later atomic.Bool
	g.r.Wrap(mapped, func() { later.Store(true) }).Release()
	testutil.CollectUntil(t, "a later callback runs", later.Load)
	if unmapped.Load() {
		t.Error("a Wrap that was never released was unmapped")
	}
}

// A spy is a reader that fails the test if it is handed uncleared memory.
type spy struct {
	io.Reader
	t *testing.T
}

func (s spy) Read(p []byte) (int, error) {
	if bytes.Count(p[:cap(p)], []byte{0}) != cap(p) {
		s.t.Error("a reader was shown earlier bytes")
	}
	return s.Reader.Read(p)
}

// An idleReader claims to have read, and writes nothing.
type idleReader struct{}

func (idleReader) ReadAt(p []byte, _ int64) (int, error) { return len(p), nil }

func TestNoEarlierBytesShow(t *testing.T) {
	g := newRig(t)
	_, scope := g.r.NewScope(t.Context())
	zeros := make([]byte, payloadSize)
	lastChunk := func(src io.Reader) (chunk []byte) {
		for c, err := range g.r.Chunks(src, payloadSize+1) {
			g.must(err)
			chunk = slices.Clip(bytes.Clone(c[:cap(c)]))
		}
		return chunk
	}
	for name, get := range map[string]func() []byte{
		"NewBuffer": func() []byte { return g.r.NewBuffer(payloadSize).Bytes() },
		"Alloc":     func() []byte { return scope.Alloc(payloadSize) },
		"ReadAll": func() []byte {
			buf, _ := g.r.ReadAll(spy{bytes.NewReader(zeros), t}, 0)
			return buf.Bytes()
		},
		"ReadAll of a known reader": func() []byte {
			buf, _ := g.r.ReadAll(bytes.NewReader(zeros), 0)
			return buf.Bytes()
		},
		"Chunks":                   func() []byte { return lastChunk(spy{bytes.NewReader(zeros), t}) },
		"Chunks of a known reader": func() []byte { return lastChunk(bytes.NewReader(zeros)) },
		"Chunks under a limit":     func() []byte { return lastChunk(io.LimitReader(spy{bytes.NewReader(zeros), t}, payloadSize)) },
		"Chunks of a section":      func() []byte { return lastChunk(io.NewSectionReader(idleReader{}, 0, payloadSize)) },
	} {
		for size := 4 << 10; size < 128<<10; size += size / 4 {
			g.pool.Put(g.pool.Get(size))
		}
		testutil.Churn(g.pool)
		if got := get(); !bytes.Equal(got[:cap(got)], zeros) {
			t.Errorf("%s shows earlier bytes", name)
		}
	}
}

func TestDirtyMemoryIsNotCleared(t *testing.T) {
	g := newRig(t)
	_, scope := g.r.NewScope(t.Context())
	for name, get := range map[string]func() []byte{
		"NewDirtyBuffer": func() []byte { return g.r.NewDirtyBuffer(payloadSize).Bytes() },
		"AllocDirty":     func() []byte { return scope.AllocDirty(payloadSize) },
	} {
		earlier := g.r.NewBuffer(payloadSize)
		filled(1, earlier.Bytes())
		earlier.Release()
		if got := get(); !bytes.Equal(got[:cap(got)], testutil.Pattern(1, payloadSize)) {
			t.Errorf("%s is not the memory that was released last, as it was", name)
		}
	}
	if got := len((*rebuf.Recycler)(nil).NewDirtyBuffer(3).Bytes()) + len((*rebuf.Scope)(nil).AllocDirty(4)); got != 7 {
		t.Errorf("nil receivers gave %d bytes, want 7", got)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

var errBroken = errors.New("broken")

// awkwardReaders each give data, and then end in their own way.
func awkwardReaders(data []byte) map[string]struct {
	io.Reader
	err string
} {
	then := func(end io.Reader) io.Reader { return io.MultiReader(bytes.NewReader(data), end) }
	return map[string]struct {
		io.Reader
		err string
	}{
		"whole":           {bytes.NewReader(data), "<nil>"},
		"short reads":     {iotest.OneByteReader(bytes.NewReader(data)), "<nil>"},
		"EOF with data":   {iotest.DataErrReader(bytes.NewReader(data)), "<nil>"},
		"error":           {then(iotest.ErrReader(errBroken)), "broken"},
		"error with data": {iotest.DataErrReader(then(iotest.ErrReader(errBroken))), "broken"},
		"unexpected EOF":  {then(iotest.ErrReader(io.ErrUnexpectedEOF)), "unexpected EOF"},
		"wrapped EOF":     {then(iotest.ErrReader(fmt.Errorf("cut off: %w", io.EOF))), "cut off"},
		"no progress":     {then(readerFunc(func([]byte) (int, error) { return 0, nil })), io.ErrNoProgress.Error()},
		"negative count":  {then(readerFunc(func([]byte) (int, error) { return -1, nil })), "count of -1"},
	}
}

func TestReadersLoseNoBytesAndLeakNothing(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	const chunkSize = 4096
	for _, size := range []int{0, 1, chunkSize - 1, chunkSize, chunkSize + 1, 5 * chunkSize} {
		want := testutil.Pattern(size, size)
		for name, src := range awkwardReaders(want) {
			var got []byte
			var last error
			for chunk, err := range g.r.Chunks(src.Reader, chunkSize) {
				if last != nil || (err == nil) == (len(chunk) == 0) || err == nil && len(got)%chunkSize != 0 {
					t.Errorf("%s: a chunk of %d bytes with %v, after %d bytes and %v", name, len(chunk), err, len(got), last)
				}
				got, last = append(got, chunk...), err
			}
			if !bytes.Equal(got, want) || !strings.Contains(fmt.Sprint(last), src.err) {
				t.Errorf("Chunks, %s: %d of %d bytes, and %v", name, len(got), size, last)
			}
		}
		for _, hint := range []int{0, size, size / 2, math.MaxInt} {
			for name, src := range awkwardReaders(want) {
				if hint == math.MaxInt && name != "whole" {
					continue
				}
				buf, err := g.r.ReadAll(src.Reader, hint)
				if !bytes.Equal(buf.Bytes(), want) || !strings.Contains(fmt.Sprint(err), src.err) {
					t.Errorf("ReadAll, %s: %d of %d bytes, and %v", name, buf.Len(), size, err)
				}
				if err == nil {
					buf.Release()
				}
			}
		}
	}
	g.awaitBorrowed(0)
}

func TestLeavingAChunkLoopEarly(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	src := strings.NewReader("onetwosix")
	for _, err := range g.r.Chunks(src, 3) {
		g.must(err)
		break
	}
	testutil.WantPanic(t, "two", func() {
		for chunk, err := range g.r.Chunks(src, 3) {
			g.must(err)
			panic(string(chunk))
		}
	})
	if rest, _ := io.ReadAll(src); string(rest) != "six" {
		t.Errorf("the source continues with %q", rest)
	}
	g.awaitBorrowed(0)
}

func TestReadAllLimit(t *testing.T) {
	r := rebuf.New()
	data := testutil.Pattern(1, 10_000)
	for _, limit := range []int{0, 100, 4096, 9_999, 10_000, 10_001} {
		src := bytes.NewReader(data)
		buf, err := r.ReadAllLimit(src, 0, limit)
		read := min(limit+1, len(data))
		if errors.Is(err, rebuf.ErrTooLarge) != (limit < len(data)) || !bytes.Equal(buf.Bytes(), data[:read]) || src.Len() != len(data)-read {
			t.Errorf("limit %d: %d bytes returned, %d unread, and %v", limit, buf.Len(), src.Len(), err)
		}
	}
}

func TestDroppedRecyclerLeavesNothing(t *testing.T) {
	before := runtime.NumGoroutine()
	var memory weak.Pointer[byte]
	t.Run("use", func(t *testing.T) {
		g := newRig(t).start(handlers{call: echo, chat: echoStream})
		ctx, scope := g.r.NewScope(t.Context())
		g.call(ctx, newBlob(1, payloadSize))
		g.exchange(g.chat(ctx), newBlob(2, payloadSize))
		g.r.NewBuffer(payloadSize).Freeze()
		memory = weak.Make(&scope.Alloc(5 << 20)[0])
		scope.Close()
	})
	testutil.CollectUntil(t, "the pool and the goroutines are gone", func() bool {
		return memory.Value() == nil && runtime.NumGoroutine() <= before
	})
}
