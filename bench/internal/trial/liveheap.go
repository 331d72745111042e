package trial

import (
	"runtime"
	"runtime/debug"
)

const (
	recordBytes = 64
	chainLength = 64
)

// A record is one small object of the kind that fills a real service's heap:
// it holds a pointer, so every collection has to visit it.
type record struct {
	next *record
	_    [recordBytes - 8]byte // with a 4-byte pointer, the allocator rounds up to the same size
}

// buildLiveHeap allocates about size bytes of records, and collects once so
// that every trial starts at the same point in the collector's cycle.
func buildLiveHeap(size int) []*record {
	gcPercent := debug.SetGCPercent(-1)
	chains := make([]*record, size/(recordBytes*chainLength))
	for i := range chains {
		for range chainLength {
			chains[i] = &record{next: chains[i]}
		}
	}
	runtime.GC()
	debug.SetGCPercent(gcPercent)
	return chains
}
