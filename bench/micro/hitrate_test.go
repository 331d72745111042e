package micro

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"testing"
	"weak"

	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/bench/internal/sizes"
	"github.com/rebuf/rebuf/pool"
)

const (
	traceGets = 20_000
	warmGets  = traceGets / 4 // not counted
	// Each Get displaces one of this many buffers in use, chosen at random.
	buffersInUse = 32
)

// BenchmarkPoolHitRate replays a trace of Gets and Puts for each operation. The
// mix changes half way through, and the misses that follow are counted.
func BenchmarkPoolHitRate(b *testing.B) {
	for _, mix := range []struct{ name, first, second string }{
		{"log-uniform", "128B..2MiB", "128B..2MiB"},
		{"shift-up", "128B..64KiB", "64KiB..2MiB"},
		{"shift-down", "64KiB..2MiB", "128B..64KiB"},
	} {
		trace := newTrace(b, mix.first, mix.second)
		for _, getsPerCollection := range []int{100, 1000} {
			run := func(impl string, newPool func(testing.TB) mem.BufferPool) {
				b.Run(fmt.Sprintf("mix=%s/gets-per-GC=%d/impl=%s", mix.name, getsPerCollection, impl), func(b *testing.B) {
					var total usage
					for b.Loop() {
						total.replay(newPool(b), trace, getsPerCollection)
					}
					b.ReportMetric(0, "ns/op") // mostly this harness's
					b.ReportMetric(total.hitPercent(), "hit-%")
					b.ReportMetric(total.meanHeld(), "held-B")
					b.ReportMetric(float64(total.wantedBytes)/float64(total.collections), "wanted-B")
					b.ReportMetric(float64(total.missedBytes)/float64(total.gets), "missed-B/get")
				})
			}
			run("rebuf", newRebufPool)
			run("grpc", emptyDefaultPool)
		}
	}
}

// The harness judges pools from outside, so it is checked on ones with known results.
func TestReplayCountsHitsAndHeldBytes(t *testing.T) {
	const size = 4096
	trace := newTrace(t, "4096", "4096")

	var never usage
	never.replay(mem.NopBufferPool{}, trace, 5000)
	if never.hitPercent() != 0 || never.meanHeld() != buffersInUse*size {
		t.Errorf("with no pool: %+v", never)
	}

	exact, err := pool.New(pool.WithClasses(2 * size))
	if err != nil {
		t.Fatal(err)
	}
	var always usage
	always.replay(exact, trace, 5000)
	if always.hitPercent() < 99.9 || always.meanHeld() < buffersInUse*2*size {
		t.Errorf("with one class of twice the size: %+v", always)
	}
}

func newRebufPool(t testing.TB) mem.BufferPool {
	p, err := pool.New()
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func emptyDefaultPool(testing.TB) mem.BufferPool {
	runtime.GC()
	runtime.GC() // the second empties every sync.Pool
	return mem.DefaultBufferPool()
}

// A step puts back the buffer in a slot, and gets one of the given size for it.
type step struct{ slot, size int }

func newTrace(t testing.TB, first, second string) (trace []step) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, text := range []string{first, second} {
		mix, err := sizes.ParseMix(text)
		if err != nil {
			t.Fatal(err)
		}
		choices := mix.Sizes()
		for range traceGets / 2 {
			trace = append(trace, step{random.IntN(buffersInUse), choices[random.IntN(len(choices))]})
		}
	}
	return trace
}

// usage adds up what pools did once warm.
type usage struct {
	gets, hits, missedBytes int64
	// After each collection, held is the capacity of the buffers that survive, in
	// use or idle, and wanted is the length of those in use.
	collections, heldBytes, wantedBytes int64
}

func (u *usage) hitPercent() float64 { return 100 * float64(u.hits) / float64(u.gets) }
func (u *usage) meanHeld() float64   { return float64(u.heldBytes) / float64(u.collections) }

// replay knows arrays by weak pointer, which works for any pool and keeps none alive.
func (u *usage) replay(p mem.BufferPool, trace []step, getsPerCollection int) {
	// Collections come on schedule alone, so that every pool sees as many.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	capacities := map[weak.Pointer[byte]]int{}
	var inUse [buffersInUse]*[]byte
	for i, s := range trace {
		if inUse[s.slot] != nil {
			p.Put(inUse[s.slot])
		}
		buf := p.Get(s.size)
		array := weak.Make(&(*buf)[0])
		_, hit := capacities[array]
		inUse[s.slot], capacities[array] = buf, cap(*buf)

		collected := (i+1)%getsPerCollection == 0
		if collected {
			runtime.GC()
		}
		if i < warmGets {
			continue
		}
		if u.gets++; hit {
			u.hits++
		} else {
			u.missedBytes += int64(cap(*buf))
		}
		if collected {
			u.weigh(capacities, inUse[:])
		}
	}
	runtime.KeepAlive(p)
}

func (u *usage) weigh(capacities map[weak.Pointer[byte]]int, inUse []*[]byte) {
	u.collections++
	for array, capacity := range capacities {
		if array.Value() == nil {
			delete(capacities, array)
		} else {
			u.heldBytes += int64(capacity)
		}
	}
	for _, buf := range inUse {
		u.wantedBytes += int64(len(*buf))
	}
}
