package rebuf_test

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

// These tests are about what a program pins by keeping small parts of messages that share memory.

// export is a message of many small parts, each with a name of its own.
func export(parts int) *blob {
	m := new(blob)
	for i := range parts {
		m.Parts = append(m.Parts, &blob{Note: fmt.Sprintf("name-%06d", i), Parts: []*blob{newBlob(i, 16), {Id: 1}}})
	}
	return m
}

// A cache is a program that keeps something of the messages that it decodes.
type cache struct {
	parts, messages int
	keeps           func(index int) bool
	reusesRoot      bool
	// morePerMessage is how many other parts it keeps.
	morePerMessage int
}

// peak returns the most that is live at any collection. The heap has ballast, so that those are rare.
func (c cache) peak(t *testing.T, r *rebuf.Recycler) int {
	g := &rig{T: t}
	codec, frames := r.Codec(), testutil.Frames(mustMarshal(g, export(c.parts)))
	ballast, before, most := make([]byte, 128<<20), testutil.LiveHeap(), 0
	var kept []*blob
	m := new(blob)
	for i := range c.messages {
		if !c.reusesRoot {
			m = new(blob)
		}
		g.must(codec.Unmarshal(frames, m))
		if c.keeps(i) {
			kept = append(kept, m.GetParts()[i%c.parts].GetParts()[0])
		}
		for more := range c.morePerMessage {
			kept = append(kept, m.GetParts()[more*c.parts/c.morePerMessage].GetParts()[0])
		}
		if i%(c.messages/4) == c.messages/4-1 {
			most = max(most, testutil.LiveHeap()-before)
		}
	}
	runtime.KeepAlive(kept)
	runtime.KeepAlive(ballast)
	return most
}

func TestCacheOfPartsCostsLittleMoreInBulk(t *testing.T) {
	testutil.SkipAllocationTest(t) // only for the time that it takes
	always := func(int) bool { return true }
	for name, c := range map[string]cache{
		"of_every_message":   {parts: 100, messages: 12_000, keeps: always},
		"of_small_messages":  {parts: 10, messages: 60_000, keeps: always},
		"of_large_messages":  {parts: 1000, messages: 2500, keeps: always},
		"that_starts_late":   {parts: 100, messages: 20_000, keeps: func(i int) bool { return i > 10_000 }},
		"with_a_reused_root": {parts: 100, messages: 12_000, keeps: always, reusesRoot: true},
		"of_many_parts":      {parts: 5000, messages: 200, keeps: always, morePerMessage: 20},
		"of_one_in_1000":     {parts: 100, messages: 40_000, keeps: func(i int) bool { return i%1000 == 0 }},
		"of_one_in_ten":      {parts: 100, messages: 40_000, keeps: func(i int) bool { return i%10 == 0 }},
	} {
		t.Run(name, func(t *testing.T) {
			if !inOwnProcess(t) {
				return
			}
			r := rebuf.New(rebuf.WithBulkAllocation())
			bulk, stats := c.peak(t, r), r.Stats().Guard
			mustAct := name != "of_one_in_1000" // which pins too little to need the guard
			if exact := 200 * c.messages * (1 + c.morePerMessage); bulk > exact+32<<20 || mustAct && stats.ExactMessages == 0 {
				t.Errorf("the cache holds %d MiB, and the guard's statistics are %+v", bulk>>20, stats)
			}
		})
	}
}

// No sample weighs what a program stores in a message, so the guard goes by the heap's growth.
func TestGuardNoticesWhatIsStoredInAKeptPartsNeighbours(t *testing.T) {
	testutil.SkipAllocationTest(t)
	testutil.Alone(t, func(t *testing.T) {
		g := &rig{T: t, r: rebuf.New(rebuf.WithBulkAllocation())}
		frames := testutil.Frames(mustMarshal(g, export(15)))
		var kept []*blob
		for i := range 600 {
			m := new(blob)
			g.must(g.r.Codec().Unmarshal(frames, m))
			m.GetParts()[1].Data = make([]byte, 512<<10)
			kept = append(kept, m.GetParts()[0])
			if i%20 == 0 {
				testutil.RunFinalizers(t)
			}
		}
		if live := testutil.LiveHeap(); live > 150<<20 {
			t.Errorf("the cache holds %d MiB of the 300 that it has seen", live>>20)
		}
		runtime.KeepAlive(kept)
	})
}

func TestGuardActsOnlyWhilePartsAreKept(t *testing.T) {
	testutil.Alone(t, func(t *testing.T) {
		debug.SetMemoryLimit(256 << 20)
		g := &rig{T: t, r: rebuf.New(rebuf.WithBulkAllocation())}
		frames := testutil.Frames(mustMarshal(g, export(100)))
		var kept []*blob
		decode := func(keep bool) {
			for range 50 {
				m := new(blob)
				if g.must(g.r.Codec().Unmarshal(frames, m)); keep {
					kept = append(kept, m.GetParts()[0])
				}
			}
		}
		for range 20 {
			decode(false)
			testutil.RunFinalizers(t)
		}
		if got := g.r.Stats().Guard; got.ExactMessages != 0 || got.BudgetBytes != 8<<20 {
			t.Errorf("with nothing kept, the guard's statistics are %+v", got)
		}
		testutil.CollectUntil(t, "the guard names the type", func() bool {
			decode(true)
			return slices.Contains(g.r.Stats().Guard.ExactTypes, "rebuf.test.Blob")
		})
		if got := g.r.Stats().Guard; got.PinnedBytes == 0 {
			t.Errorf("with parts kept, the guard's statistics are %+v", got)
		}
		clear(kept)
		testutil.CollectUntil(t, "the type has its chunks again", func() bool { return len(g.r.Stats().Guard.ExactTypes) == 0 })
	})
}

func TestKeptStringsOfScopedMessagesPinLittle(t *testing.T) {
	testutil.SkipAllocationTest(t)
	testutil.Alone(t, func(t *testing.T) {
		g := newRig(t)
		named := new(blob)
		for i := range 5 {
			named.Parts = append(named.Parts, &blob{Note: strings.Repeat("x", 400+i)})
		}
		named.Note = "eleven byte"
		encoded, before := mustMarshal(g, named), testutil.LiveHeap()
		names := make([]string, 100_000)
		for i := range names {
			copy(encoded[2:], fmt.Sprintf("%011d", i))
			_, scope := g.r.NewScope(t.Context())
			m := new(blob)
			g.must(scope.Unmarshal(encoded, m))
			names[i] = m.GetNote()
			scope.Close()
		}
		if grown := testutil.LiveHeap() - before; grown > 35<<20 || names[77] != "00000000077" {
			t.Errorf("the names hold %d MiB, and one is %q", grown>>20, names[77])
		}
		runtime.KeepAlive(names)
	})
}

func TestBulkServesInstalledAndUnnamedMethods(t *testing.T) {
	testutil.SkipAllocationTest(t)
	if !inOwnProcess(t) {
		return
	}
	req := export(500)
	allocations := func(r *rebuf.Recycler) float64 {
		r.Install()
		g := (&rig{T: t, r: r}).start(handlers{call: echo})
		return testing.AllocsPerRun(20, func() {
			if reply, err := g.Other(t.Context(), req); err != nil || len(reply.GetParts()) != 500 || !intact(reply.GetParts()[77].GetParts()[0]) {
				t.Fatalf("the echo is wrong (%v)", err)
			}
		})
	}
	stock := allocations(nil)
	for _, opts := range [][]rebuf.Option{{rebuf.WithBulkAllocation()}, {rebuf.WithBulkAllocation(), rebuf.WithScopes(callMethod)}} {
		if bulk := allocations(rebuf.New(opts...)); bulk > stock/3 {
			t.Errorf("%v allocations in bulk, and %v under stock", bulk, stock)
		}
	}
}
