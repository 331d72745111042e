package address

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// cleanups has each function that is still to run, by its number.
var (
	cleanups     sync.Map
	cleanupCount atomic.Uint64
)

// AddCleanup is runtime.AddCleanup for a function that may lead back to object while that is
// still in use, as a program's callback can through its server. GODEBUG=checkfinalizers=1 takes
// such a moment for a leak and ends the process, so the runtime is given only a number.
func AddCleanup[T any](object *T, f func()) {
	number := cleanupCount.Add(1)
	cleanups.Store(number, f)
	runtime.AddCleanup(object, func(number uint64) {
		f, _ := cleanups.LoadAndDelete(number)
		f.(func())()
	}, number)
}
