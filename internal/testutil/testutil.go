// Package testutil holds the helpers that rebuf's tests share.
package testutil

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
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

// stacks is scratch space that stays out of what tests measure on the heap.
var (
	stacksMu sync.Mutex
	stacks   [1 << 20]byte
)

// RunFinalizers runs one collection, and the finalizers that it queues.
func RunFinalizers(t testing.TB) {
	t.Helper()
	var started atomic.Bool
	runtime.SetFinalizer(new(*byte), func(**byte) { started.Store(true) })
	runtime.GC()
	// Go 1.25 has no count of waiting finalizers. But their goroutine shows among the
	// stacks while it runs one, and it does little else until it has run them all.
	stacksMu.Lock()
	defer stacksMu.Unlock()
	quiet := 0
	Eventually(t, "the finalizers have run", func() bool {
		// Between two finalizers it is hidden, and may be waiting for a thread that the system
		// has paused. Unlike a yield, a pause lets this thread take it over.
		time.Sleep(200 * time.Microsecond)
		quiet++
		if !started.Load() || bytes.Contains(stacks[:runtime.Stack(stacks[:], true)], []byte("runtime.runFinalizers")) {
			quiet = 0
		}
		return quiet == 10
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

// WarmBytesPerRun is BytesPerRun for a tight budget, where f does not depend on the
// collector. Collections empty sync.Pools at moments that depend on the machine. Without
// them, and at the best of a few tries, every pool is warm.
func WarmBytesPerRun(runs int, f func()) int {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	least := math.MaxInt
	for range 3 {
		least = min(least, BytesPerRun(runs, f))
	}
	return least
}

// LiveHeap returns the bytes that survive collection, sync.Pools emptied.
func LiveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Object returns a pointer to what v points to, for a weak pointer to a type that has no name here.
func Object(v any) *byte { return (*byte)(reflect.ValueOf(v).UnsafePointer()) }
