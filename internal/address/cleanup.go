package address

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// cleanups has the function of each Cleanup that is still to run, by its number.
var (
	cleanups     sync.Map
	cleanupCount atomic.Uint64
)

// A Cleanup is a function that waits for some memory to be collected. The zero Cleanup has none.
type Cleanup struct {
	number  uint64
	runtime runtime.Cleanup
}

// AddCleanup is runtime.AddCleanup for a function that may lead back to object while that is
// still in use, as a program's callback can through its server. GODEBUG=checkfinalizers=1 takes
// such a moment for a leak and ends the process, so the runtime is given only a number.
func AddCleanup[T any](object *T, f func()) Cleanup {
	number := cleanupCount.Add(1)
	cleanups.Store(number, f)
	return Cleanup{number, runtime.AddCleanup(object, runCleanup, number)}
}

func runCleanup(number uint64) {
	if f, found := cleanups.LoadAndDelete(number); found {
		f.(func())()
	}
}

// Stop cancels c.
func (c Cleanup) Stop() {
	c.runtime.Stop()
	cleanups.Delete(c.number)
}
