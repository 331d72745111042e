package trial

import (
	"bytes"
	"errors"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/rebuf/rebuf/internal/usage"
)

// A liveHeap is the memory that a trial keeps alive. One of its fields is in use.
type liveHeap struct {
	records []*usage.Record
	flat    []byte
}

func buildLiveHeap(c Case) (heap liveHeap) {
	if c.FlatHeap {
		heap.flat = bytes.Repeat([]byte{1}, c.LiveHeap) // written, so that it is resident
		runtime.GC()
	} else {
		heap.records = usage.BuildLiveHeap(c.LiveHeap)
	}
	growToGoal()
	return heap
}

// growToGoal takes the heap through one cycle of garbage, as any program that has run for long has
// been. Otherwise a contender with little garbage would show a peak that it cannot keep to, and
// pay in every operation for the first touch of a page.
func growToGoal() {
	const piece = 256 << 10
	room := readCollector().headroom()
	gcPercent := debug.SetGCPercent(-1)
	for ; gcPercent > 0 && room >= piece; room -= piece {
		runtime.KeepAlive(bytes.Repeat([]byte{1}, piece))
	}
	runtime.GC()
	debug.SetGCPercent(gcPercent)
}

// chargeForGarbage adds, to a sample that saw no collection, the share of one that its garbage
// will cause. It times a collection of the live heap for that.
func chargeForGarbage(s *Sample) error {
	before, _, errBefore := usage.Process()
	runtime.GC()
	after, _, errAfter := usage.Process()
	s.CPU += time.Duration(s.ChargedCollections * float64(after-before))
	return errors.Join(errBefore, errAfter)
}
