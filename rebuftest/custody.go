package rebuftest

import (
	"container/list"
	"os"
	"sync"

	"github.com/rebuf/rebuf/internal/check/trap"
)

// A ward discharges its oldest regions to stay within these bounds, but always
// keeps the newest.
const (
	maxWardBytes   = 64 << 20
	maxWardRegions = trap.Capacity / 2
)

// custody is shared by all tests, so that parallel ones do not multiply the bounds.
var custody struct {
	sync.Mutex // also guards the state of every region
	// frozen needs its bounds as the quarantine does: nothing announces the loss
	// of a block, as in the queue of a dead connection.
	frozen     ward
	quarantine ward
}

// A ward holds the regions that are under one rule.
type ward struct {
	regions list.List // oldest first
	bytes   int
}

func (w *ward) admit(r *region) {
	w.bytes += footprint(r)
	for w.regions.Len() == maxWardRegions || w.regions.Len() > 0 && w.bytes > maxWardBytes {
		oldest := w.regions.Front().Value.(*region)
		w.remove(oldest)
		oldest.discharge()
	}
	r.place = w.regions.PushBack(r)
}

// remove does nothing to a region that is in no ward.
func (w *ward) remove(r *region) {
	if r.place != nil {
		w.regions.Remove(r.place)
		w.bytes -= footprint(r)
		r.place = nil
	}
}

// footprint allows for the rounding and alignment to pages.
func footprint(r *region) int { return len(r.data) + 2*os.Getpagesize() }

// dismiss discharges all of c's regions, and has the wards admit no more.
func dismiss(c *checker) {
	custody.Lock()
	defer custody.Unlock()
	c.dismissed = true
	for _, w := range []*ward{&custody.frozen, &custody.quarantine} {
		for next := w.regions.Front(); next != nil; {
			r := next.Value.(*region)
			if next = next.Next(); r.checker == c {
				w.remove(r)
				r.discharge()
			}
		}
	}
}
