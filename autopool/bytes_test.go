package autopool_test

import (
	"bytes"
	"math"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"
	"weak"

	"github.com/rebuf/rebuf/autopool"
	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestArrayComesBack(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newBytes(t, mib)
	first := address.OfBytes(p.Make(33000))
	wantStats(t, p.Stats(), autopool.Stats{Misses: 1, ArmedBytes: 40 * kib, BudgetBytes: mib})
	testutil.RunFinalizers(t)
	wantStats(t, p.Stats(), autopool.Stats{Misses: 1, ReturnedBytes: 40 * kib, IdleBytes: 40 * kib, BudgetBytes: mib})

	const rounds = 10 // longer than any one loan may last
	for range rounds {
		if again := address.OfBytes(p.Make(33000)); again != first {
			t.Fatalf("Make returned %#x, want the array at %#x", again, first)
		}
		testutil.RunFinalizers(t)
	}
	wantStats(t, p.Stats(), autopool.Stats{
		Hits: rounds, Misses: 1,
		ReturnedBytes: (rounds + 1) * 40 * kib, ReusedBytes: rounds * 40 * kib,
		IdleBytes: 40 * kib, BudgetBytes: mib,
	})
}

func TestNoEarlierBytesShow(t *testing.T) {
	collectOnlyOnRequest(t)
	for _, n := range []int{32 * kib, 33000, 64*kib - 1, 64 * kib} {
		p := newBytes(t, mib)
		churn(t, p, 2, 64*kib)
		if data := p.Make(n); len(data) != n || cap(data) != n || !isZero(data) {
			t.Errorf("Make(%d): length %d, capacity %d, zeroed %t", n, len(data), cap(data), isZero(data))
		}
		want := testutil.Pattern(n, n)
		if data := p.Join([][]byte{nil, want[:1], {}, want[1:5000], want[5000:]}); !bytes.Equal(data[:cap(data)], want) {
			t.Errorf("Join of %d bytes differs from its pieces, with capacity %d", n, cap(data))
		}
		if hits := p.Stats().Hits; hits != 2 {
			t.Errorf("size %d: %d hits, want 2", n, hits)
		}
	}
}

func TestBorrowsUpToTwiceTheSize(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newBytes(t, mib)
	churn(t, p, 1, 64*kib)
	p.Make(32*kib - 1)
	p.Make(64*kib + 1)
	if hits := p.Stats().Hits; hits != 0 {
		t.Errorf("%d hits on an array of the wrong size", hits)
	}
	p.Make(32 * kib)
	if hits := p.Stats().Hits; hits != 1 {
		t.Errorf("%d hits, want 1", hits)
	}
}

// Each survivor is a function that holds one kind of pointer into data, and
// reads what it can through it.
func TestSurvivorKeepsItsBytes(t *testing.T) {
	const size = 64 * kib
	for name, keep := range map[string]func(data []byte) (read func() []byte){
		"whole":     func(data []byte) func() []byte { return func() []byte { return data } },
		"sub-slice": func(data []byte) func() []byte { part := data[9000:9100:9100]; return func() []byte { return part } },
		"last byte": func(data []byte) func() []byte { last := &data[size-1]; return func() []byte { return []byte{*last} } },
		"string": func(data []byte) func() []byte {
			text := unsafe.String(&data[100], 100)
			return func() []byte { return []byte(text) }
		},
		"empty with capacity": func(data []byte) func() []byte {
			empty := data[500:500]
			return func() []byte { return empty[:100] }
		},
		"empty tail": func(data []byte) func() []byte { tail := data[size:]; return func() []byte { return tail } },
	} {
		t.Run(name, func(t *testing.T) {
			collectOnlyOnRequest(t)
			p := newBytes(t, mib)
			churn(t, p, 1, size) // so that the survivor's array has been armed twice
			data := p.Join([][]byte{testutil.Pattern(1, size)})
			array := address.OfBytes(data)
			read := keep(data)
			want := bytes.Clone(read())
			for range 6 {
				testutil.RunFinalizers(t)
				for range 4 {
					if address.OfBytes(scribble(p.Make(size))) == array {
						t.Error("the survivor's array was handed out again")
					}
				}
			}
			if !bytes.Equal(read(), want) {
				t.Error("the survivor's bytes changed")
			}
			if stats := p.Stats(); stats.Hits < 20 {
				t.Errorf("too little reuse to prove anything: %+v", stats)
			}
		})
	}
}

func TestSliceSurvivesInFinalizedObject(t *testing.T) {
	collectOnlyOnRequest(t)
	type holder struct{ data []byte }
	p := newBytes(t, mib)
	want := testutil.Pattern(1, 64*kib)
	revived := make(chan *holder, 1)
	runtime.SetFinalizer(&holder{p.Join([][]byte{want})}, func(h *holder) { revived <- h })
	for range 3 {
		churn(t, p, 4, len(want))
	}
	if !bytes.Equal((<-revived).data, want) {
		t.Error("the bytes changed")
	}
}

func TestWeakPointerNeverSeesTheNextOwner(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newBytes(t, mib)
	ref := weak.Make(&p.Make(64 * kib)[0])
	testutil.RunFinalizers(t)
	next := p.Make(64 * kib)
	if p.Stats().Hits != 1 || ref.Value() != nil {
		t.Errorf("weak pointer = %p, with %+v; want nil and a hit", ref.Value(), p.Stats())
	}
	runtime.KeepAlive(next)
}

// Under the race detector, this also shows that one owner's last write is
// ordered before the next owner's first.
func TestConcurrentOwners(t *testing.T) {
	const budget = 4 * mib
	p := newBytes(t, budget)
	source := testutil.Pattern(1, 256*kib)
	var owners sync.WaitGroup
	for owner := range 8 {
		owners.Go(func() {
			random := rand.New(rand.NewPCG(uint64(owner), 0))
			var kept [16]struct{ got, want []byte }
			for round := range 300 {
				want := source[random.IntN(128*kib):][:16*kib+random.IntN(100*kib)]
				var data []byte
				if round%2 == 0 {
					data = p.Join([][]byte{want[:100], want[100:]})
				} else if data = p.Make(len(want)); isZero(data) {
					copy(data, want)
				}
				// Low slots are replaced soon, and high ones outlast their loans.
				slot := &kept[bits.TrailingZeros16(uint16(random.Uint32())|1<<15)]
				if !bytes.Equal(data, want) || !bytes.Equal(slot.got, slot.want) {
					t.Error("a slice does not hold what its owner wrote")
					return
				}
				from := random.IntN(len(want))
				slot.got, slot.want = data[from:], want[from:]
				if stats := p.Stats(); stats.ArmedBytes < 0 || stats.IdleBytes < 0 || stats.ArmedBytes+stats.IdleBytes > budget {
					t.Errorf("outside the budget: %+v", stats)
					return
				}
				runtime.Gosched()
			}
		})
	}
	owners.Wait()
	testutil.CollectUntil(t, "the pool is empty", func() bool { return held(p.Stats()) == 0 })
	if stats := p.Stats(); stats.Hits == 0 || stats.Hits+stats.Misses != 8*300 {
		t.Errorf("%+v, want some hits among %d calls", stats, 8*300)
	}
}

func TestOrdinaryAllocations(t *testing.T) {
	for name, c := range map[string]struct {
		pool  *autopool.Bytes
		sizes []int
	}{
		"nil":          {nil, []int{0, 33000}},
		"zero":         {new(autopool.Bytes), []int{0, 33000}},
		"off":          {newBytes(t, 0), []int{0, 33000}},
		"small":        {newBytes(t, mib), []int{0, 1, 1000, 16*kib - 1}},
		"above budget": {newBytes(t, mib), []int{mib + 1}},
	} {
		for _, n := range c.sizes {
			if data := c.pool.Make(n); data == nil || len(data) != n || cap(data) != n || !isZero(data) {
				t.Errorf("%s: Make(%d) has length %d and capacity %d", name, n, len(data), cap(data))
			}
			piece := testutil.Pattern(1, n)
			data := c.pool.Join([][]byte{piece})
			if !bytes.Equal(data[:cap(data)], piece) || n > 0 && &data[0] == &piece[0] {
				t.Errorf("%s: Join of %d bytes is not an exact copy", name, n)
			}
		}
		if data := c.pool.Join(nil); len(data) != 0 {
			t.Errorf("%s: Join(nil) = %v", name, data)
		}
		stats := c.pool.Stats()
		wantStats(t, stats, autopool.Stats{BudgetBytes: stats.BudgetBytes})
	}
}

func TestReuseAllocatesNoArrays(t *testing.T) {
	testutil.SkipAllocationTest(t)
	collectOnlyOnRequest(t)
	const runs = 50
	p := newBytes(t, 16*mib)
	piece := make([]byte, 32*kib)
	churn(t, p, 4*runs, 64*kib)
	perRun := testutil.BytesPerRun(runs, func() {
		p.Make(64 * kib)
		p.Join([][]byte{piece, piece})
	})
	if perRun > 256 {
		t.Errorf("two hits allocate %d bytes", perRun)
	}
}

func TestNoRoomAllocatesOnlyTheSlice(t *testing.T) {
	testutil.SkipAllocationTest(t)
	collectOnlyOnRequest(t)
	p := newBytes(t, 64*kib)
	piece := p.Make(64 * kib)[:20000]
	if allocs := testing.AllocsPerRun(20, func() { p.Join([][]byte{piece, piece}) }); allocs != 1 {
		t.Errorf("Join makes %v allocations, want 1", allocs)
	}
}

func TestBadSizes(t *testing.T) {
	p := newBytes(t, mib)
	testutil.WantPanic(t, "negative size -1", func() { p.Make(-1) })
	if bits.UintSize == 32 {
		// The sum wraps round to a size that the pool serves.
		pieces := slices.Repeat([][]byte{make([]byte, mib)}, 4097)
		testutil.WantPanic(t, "overflows", func() { p.Join(pieces) })
	}
}

func TestNewBytesErrors(t *testing.T) {
	for _, c := range []struct {
		budget int
		share  float64
		want   string
	}{
		{-1, 1, "budget -1 is negative"},
		{64, 1, "64 bytes has no room"},
		{mib, 0, "heap share 0"},
		{mib, -0.5, "heap share -0.5"},
		{mib, 25, "heap share 25"},
		{mib, math.NaN(), "heap share NaN"},
	} {
		if _, err := autopool.NewBytes(c.budget, autopool.WithHeapShare(c.share)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("error = %v, want one that mentions %q", err, c.want)
		}
	}
}
