package rebuftest_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebuftest"
)

// These give each step a name to find in a report.

func makeBuffer(r *rebuf.Recycler) rebuf.Buffer { return r.NewBuffer(size) }
func releaseFirst(buf rebuf.Buffer)             { buf.Release() }
func releaseSecond(buf rebuf.Buffer)            { buf.Release() }

func wantPoison(t testing.TB, data []byte) {
	t.Helper()
	if len(data) == 0 || bytes.Count(data, []byte{rebuftest.Poison}) != len(data) {
		t.Errorf("%d released bytes are not all poison", len(data))
	}
}

func releasingEarly(r *rebuf.Recycler) handlers {
	return handlers{call: func(context.Context, *testpb.Blob) (*testpb.Blob, error) {
		buf := r.NewBuffer(size)
		defer buf.Release()
		return &testpb.Blob{Data: buf.Freeze()}, nil
	}}
}

func TestLeaks(t *testing.T) {
	for name, test := range map[string]struct {
		leak func(*rebuf.Recycler)
		want []string
	}{
		"buffers from one place": {func(r *rebuf.Recycler) {
			for range 3 {
				makeBuffer(r)
			}
		}, []string{"a Buffer was never released (3 times)", "Made at:", "NewBuffer", "makeBuffer", "reports_test.go"}},
		"one handle of two": {func(r *rebuf.Recycler) {
			buf := makeBuffer(r)
			buf.Slice(1, 2)
			buf.Release()
		}, []string{"a Buffer was never released\n", "Buffer.Slice", "TestLeaks"}},
		"wrap":  {func(r *rebuf.Recycler) { r.Wrap(make([]byte, size), nil) }, []string{"a Buffer was never released", "Wrap"}},
		"scope": {func(r *rebuf.Recycler) { _, s := r.NewScope(t.Context()); s.Alloc(size) }, []string{"a Scope was never closed", "NewScope", "TestLeaks"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &subject{TB: t}
				test.leak(rebuftest.New(s))
				s.wantReport(test.want...)
			})
		})
	}
}

func TestLateReleaseIsNoLeak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &subject{TB: t}
		r := rebuftest.New(s)
		_, scope := r.NewScope(t.Context())
		time.AfterFunc(rebuftest.WindDown/2, scope.Close)
		time.AfterFunc(rebuftest.WindDown/2, makeBuffer(r).Release)
		s.wantSilence()
	})
}

func TestReadAllErrorIsNoLeak(t *testing.T) {
	s := &subject{TB: t}
	broken := errors.New("broken")
	if _, err := rebuftest.New(s).ReadAll(iotest.ErrReader(broken), size); !errors.Is(err, broken) {
		t.Fatalf("ReadAll: %v", err)
	}
	s.wantSilence()
}

func TestDoubleRelease(t *testing.T) {
	s := &subject{TB: t}
	buf := makeBuffer(rebuftest.New(s))
	releaseFirst(buf)
	for range 2 { // reported once
		testutil.WantPanic(t, "releaseFirst", func() { releaseSecond(buf) })
	}
	s.wantReport("released twice", "Released again at:", "releaseSecond", "Released at:", "releaseFirst", "Made at:", "makeBuffer")
}

func TestUseOfHeldBuffer(t *testing.T) {
	s := &subject{TB: t}
	r := rebuftest.New(s)
	_, scope := r.NewScope(t.Context())
	buf := makeBuffer(r)
	scope.Hold(buf)
	testutil.WantPanic(t, "already released", func() { buf.Ref() })
	scope.Close()
	s.wantReport("Ref of a Buffer after its release", "Used at:", "Buffer.Ref", "Released at:", "(*Scope).Hold")
}

func TestWriteToWrap(t *testing.T) {
	s := &subject{TB: t}
	r := rebuftest.New(s)
	data := make([]byte, size)
	buf := r.Wrap(data, nil)
	buf.Freeze()
	data[size-1]++ // while gRPC might be sending it
	releaseFirst(buf)
	s.wantReport("write to 40000 bytes after they were frozen by Wrap", "releaseFirst", "Frozen at:", "(*Recycler).Wrap")
}

func TestWriteToWrapThatIsNeverFreed(t *testing.T) {
	s := &subject{TB: t}
	r := rebuftest.New(s)
	data := make([]byte, size)
	buf := r.Wrap(data, nil)
	_, err := r.Codec().Marshal(&testpb.Blob{Data: buf.Freeze()})
	must(t, err)
	data[0]++
	buf.Release()
	s.wantReport("frozen by Wrap")
}

func TestPoisoningFindsLateWrite(t *testing.T) {
	for name, pushOut := range map[string]int{"at the end": 0, "on leaving the quarantine": rebuftest.MaxWardRegions} {
		t.Run(name, func(t *testing.T) {
			s := &subject{TB: t}
			r := rebuftest.NewPoisoning(s)
			buf := makeBuffer(r)
			data := buf.Bytes()
			releaseFirst(buf)
			wantPoison(t, data)
			data[size/2] = 0
			for range pushOut {
				r.NewBuffer(1).Release()
			}
			s.wantReport("write to 40000 bytes after their release", "Released at:", "releaseFirst", "Allocated at:", "makeBuffer")
		})
	}
}

func TestPoisoningFindsFrozenWrite(t *testing.T) {
	s := &subject{TB: t}
	buf := makeBuffer(rebuftest.NewPoisoning(s))
	buf.Freeze()[0]++
	buf.Release()
	s.wantReport("after they were frozen", "Frozen at:", "TestPoisoningFindsFrozenWrite")
}

func TestPoisoningShowsLateRead(t *testing.T) {
	r := rebuftest.NewPoisoning(t)
	reply, err := connect(t, r, releasingEarly(r)).Call(t.Context(), new(testpb.Blob))
	must(t, err)
	wantPoison(t, reply.Data)
}

func TestDirtyMemoryIsNeverZero(t *testing.T) {
	inBothModes(t, func(t *testing.T, newRecycler constructor) {
		r := newRecycler(t)
		_, scope := r.NewScope(t.Context())
		defer scope.Close()
		buf := r.NewDirtyBuffer(size)
		defer buf.Release()
		for _, data := range [][]byte{buf.Bytes(), scope.AllocDirty(size), scope.AllocDirty(1)} {
			if len(data) == 0 || bytes.Count(data, []byte{0xCD}) != len(data) {
				t.Errorf("%d dirty bytes are not all marked", len(data))
			}
		}
	})
}

func TestSilentAfterTheTest(t *testing.T) {
	inBothModes(t, func(t *testing.T, newRecycler constructor) {
		s := &subject{TB: t}
		r := newRecycler(s)
		s.end()
		buf := makeBuffer(r)
		data := buf.Freeze()
		buf.Release()
		data[0]++
		testutil.WantPanic(t, "already released", buf.Release)
		s.wantSilence()
	})
}

func TestSamplingIsIgnored(t *testing.T) {
	s := &subject{TB: t}
	buf := makeBuffer(rebuftest.New(s, rebuf.WithSampling(1000, nil)))
	buf.Release()
	testutil.WantPanic(t, "already released", buf.Release)
	s.wantReport("released twice")
}

func TestKillSwitchIsPointedOut(t *testing.T) {
	t.Setenv("REBUF_DISABLE", "all")
	s := &subject{TB: t}
	rebuftest.New(s)
	s.wantSilence()
	wantInOrder(t, strings.Join(s.logs, "\n"), "REBUF_DISABLE", "nothing is borrowed or checked")
}

func TestLoanMistakes(t *testing.T) {
	for name, c := range map[string]struct {
		releases int
		want     []string
	}{
		"forgotten":      {0, []string{"a Loan was never released", "Made at:", "(*Scope).Keep"}},
		"released twice": {2, []string{"a Loan was released twice", "Released again at:", "Released at:", "(*Scope).Keep"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // a leak takes five seconds to show
			s := &subject{TB: t}
			r := rebuftest.New(s, scoped)
			ctx, scope := r.NewScope(t.Context())
			reply, err := connect(s, r, correctService(t, r)).Call(ctx, blob(0))
			must(t, err)
			loan := scope.Keep(reply)
			scope.Close()
			wantIntact(t, reply)
			if c.releases > 0 {
				loan.Release()
				testutil.WantPanic(t, "already released", loan.Release)
			}
			s.wantReport(c.want...)
		})
	}
}
