//go:build unix

package autopool_test

import (
	"bytes"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rebuf/rebuf/autopool"
)

// A workload imitates a server. Each caller receives a payload in frames, keeps
// it while the others run, and drops it.
type workload struct {
	size, liveMiB, callers int
}

// BenchmarkServer shows the trade of memory for CPU under the collector's own
// pacing. A run must span many collections: give it -benchtime=2s or more.
func BenchmarkServer(b *testing.B) {
	for _, liveMiB := range []int{0, 128} {
		for _, callers := range []int{8, 100} {
			for _, size := range []int{16 * kib, 33000, 100 * kib, mib, 3 * mib} {
				b.Run(fmt.Sprintf("live=%dMiB/callers=%d/size=%d", liveMiB, callers, size), workload{size, liveMiB, callers}.compare)
			}
		}
	}
}

func (w workload) compare(b *testing.B) {
	b.Run("off", func(b *testing.B) { w.run(b, nil) })
	b.Run("share=0.2", func(b *testing.B) { w.run(b, newBytes(b, 256*mib, autopool.WithHeapShare(0.2))) })
	b.Run("share=0.5", func(b *testing.B) { w.run(b, newBytes(b, 256*mib, autopool.WithHeapShare(0.5))) })
	b.Run("budget=32MiB", func(b *testing.B) { w.run(b, newBytes(b, 32*mib)) })
}

func (w workload) run(b *testing.B, p *autopool.Bytes) {
	frames := slices.Collect(slices.Chunk(make([]byte, w.size), 16*kib))
	runtime.GC() // returns what an earlier run had armed, for the next line to free
	debug.FreeOSMemory()
	live := liveHeap(w.liveMiB * mib)
	runtime.GC()

	var started atomic.Int64
	peaks := make([]uint64, w.callers)
	sampleEvery := int64(max(mib/w.size, 1))
	b.ReportAllocs()
	b.ResetTimer()
	start := cpuTime(b)
	var callers sync.WaitGroup
	for caller := range w.callers {
		callers.Go(func() {
			for n := started.Add(1); n <= int64(b.N); n = started.Add(1) {
				payload := p.Join(frames)
				if n%sampleEvery == 0 {
					peaks[caller] = max(peaks[caller], residentBytes())
				}
				runtime.Gosched()
				runtime.KeepAlive(payload)
			}
		})
	}
	callers.Wait()
	b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(slices.Max(peaks))/mib, "peak-MiB")
	runtime.KeepAlive(live)
}

// BenchmarkNoRoom shows what asking costs when the pool has nothing to give.
func BenchmarkNoRoom(b *testing.B) {
	frames := slices.Collect(slices.Chunk(make([]byte, 33000), 16*kib))
	p := newBytes(b, mib, autopool.WithHeapShare(1e-9))
	b.Run("autopool", func(b *testing.B) { loop(b, func() { p.Join(frames) }) })
	b.Run("bytes", func(b *testing.B) { loop(b, func() { runtime.KeepAlive(bytes.Join(frames, nil)) }) })
}

func BenchmarkObjects(b *testing.B) {
	b.Run("size=256", benchmarkObjects[[256]byte])
	b.Run("size=65536", benchmarkObjects[[64 * kib]byte])
}

func benchmarkObjects[T any](b *testing.B) {
	for _, budget := range []int{0, 8 * mib} {
		b.Run(fmt.Sprintf("budget=%d", budget), func(b *testing.B) {
			p := newObjects[T](b, budget, 0)
			loop(b, func() { p.Get() })
		})
	}
}

// loop measures f in CPU time, which includes the collector's.
func loop(b *testing.B, f func()) {
	b.ReportAllocs()
	start := cpuTime(b)
	for b.Loop() {
		f()
	}
	b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N), "cpu-ns/op")
}

type node struct {
	next *node
	_    [15]uint64
}

// liveHeap returns about size bytes of small linked objects, for the collector
// to mark.
func liveHeap(size int) []*node {
	const nodeSize, listLength = 128, 64
	lists := make([]*node, size/nodeSize/listLength)
	for i := range lists {
		for range listLength {
			lists[i] = &node{next: lists[i]}
		}
	}
	return lists
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// residentBytes returns the memory that the runtime holds from the system.
func residentBytes() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}
