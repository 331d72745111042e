package trial

import (
	"bytes"
	"runtime"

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
	usage.GrowToGoal()
	return heap
}

// chargeForGarbage adds, to a sample that saw no collection, the share of one that its garbage
// will cause. It times a collection of the live heap for that.
func chargeForGarbage(s *Sample) error {
	cost, err := usage.CollectionCost(s.ChargedCollections)
	s.CPU += cost
	return err
}
