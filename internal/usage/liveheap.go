// Package usage has what all benchmarks share: the cost of a process, and a live heap for it.
package usage

import (
	"runtime"
	"runtime/debug"
)

const (
	recordBytes = 64
	chainLength = 64
)

// A Record is one small object of the kind that fills a real service's heap:
// it holds a pointer, so every collection has to visit it.
type Record struct {
	next *Record
	_    [recordBytes - 8]byte // with a 4-byte pointer, the allocator rounds up to the same size
}

// BuildLiveHeap allocates about size bytes of records, and collects once so
// that every trial starts at the same point in the collector's cycle.
func BuildLiveHeap(size int) []*Record {
	gcPercent := debug.SetGCPercent(-1)
	chains := make([]*Record, size/(recordBytes*chainLength))
	for i := range chains {
		for range chainLength {
			chains[i] = &Record{next: chains[i]}
		}
	}
	runtime.GC()
	debug.SetGCPercent(gcPercent)
	return chains
}
