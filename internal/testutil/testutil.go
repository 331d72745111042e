// Package testutil holds the helpers that rebuf's tests share.
package testutil

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"
)

// Pattern returns n pseudo-random bytes that depend only on seed.
func Pattern(seed, n int) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], uint64(seed))
	data := make([]byte, n)
	_, _ = rand.NewChaCha8(key).Read(data) // never fails
	return data
}

// Eventually yields to other goroutines until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// CollectUntil runs the collector until done reports true.
func CollectUntil(t testing.TB, what string, done func() bool) {
	t.Helper()
	Eventually(t, what, func() bool {
		flushStoppedTimers()
		runtime.GC()
		return done()
	})
}

// RunFinalizers runs one collection, and the finalizers that it queues.
func RunFinalizers(t testing.TB) {
	t.Helper()
	runtime.GC()
	samples := []metrics.Sample{{Name: "/gc/finalizers/queued:finalizers"}, {Name: "/gc/finalizers/executed:finalizers"}}
	Eventually(t, "the finalizers have run", func() bool {
		metrics.Read(samples)
		return samples[0].Value.Uint64() == samples[1].Value.Uint64()
	})
}

// flushStoppedTimers stands in for a busy program. The runtime keeps a stopped
// timer, and whatever its function refers to, until many others have stopped.
func flushStoppedTimers() {
	var timers [256]*time.Timer
	for i := range timers {
		timers[i] = time.AfterFunc(time.Hour, func() {})
	}
	for _, timer := range timers {
		timer.Stop()
	}
	runtime.Gosched()
}

// WantPanic fails the test unless f panics with a message that contains want.
func WantPanic(t testing.TB, want string, f func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if got := recover(); got == nil || !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("panic = %v, want one that mentions %q", got, want)
		}
	}()
	f()
}

// SkipAllocationTest skips the test under the race detector, which makes
// sync.Pool drop items at random.
func SkipAllocationTest(t testing.TB) {
	t.Helper()
	if Race {
		t.Skip("allocations are not representative under the race detector")
	}
}

// BytesPerRun returns the bytes that the process allocates for each call of f,
// after as many calls to warm up.
func BytesPerRun(runs int, f func()) int {
	var before, after runtime.MemStats
	for range runs {
		f()
	}
	runtime.ReadMemStats(&before)
	for range runs {
		f()
	}
	runtime.ReadMemStats(&after)
	return int((after.TotalAlloc - before.TotalAlloc) / uint64(runs))
}

// LiveHeap returns the bytes that survive collection, sync.Pools emptied.
func LiveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
