package reclaim

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/idle"
)

// Stats has the fields of autopool.Stats, which describes them.
type Stats struct {
	Hits, Misses                       uint64
	ReturnedBytes, ReusedBytes         uint64
	ArmedBytes, IdleBytes, BudgetBytes int
}

// A ledger is the budget that the bins of one pool share.
//
// It and its bins hold recycled memory only through weak pointers, so finalizers
// may refer to them freely. A few collections after the pool's last use, every
// finalizer has run or been removed, and nothing keeps them alive.
type ledger struct {
	budget    int
	shared    bool                    // whether it counts toward sharedBytes
	heapShare float64                 // 0 for none
	bins      []interface{ expire() } // constant once the pool is in use

	// mu guards what follows, and the bins' lists. One lock is enough: setting a
	// finalizer or allocating a large array takes a global one in the runtime.
	mu       sync.Mutex
	stats    Stats
	share    int64 // the last result of currentShare, which all the shared pools have between them
	watching bool  // whether afterCollection is due
}

// newLedger returns a ledger for allocations that cost at least smallest.
func newLedger(budget, smallest int, heapShare float64) (*ledger, error) {
	if budget < 0 {
		return nil, fmt.Errorf("autopool: budget %d is negative", budget)
	}
	if budget > 0 && budget < smallest {
		return nil, fmt.Errorf("autopool: a budget of %d bytes has no room for one allocation of %d; 0 turns recycling off", budget, smallest)
	}
	return &ledger{budget: budget, heapShare: heapShare, share: currentShare(heapShare)}, nil
}

func (l *ledger) snapshot() Stats {
	share := currentShare(l.heapShare)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.share = share
	stats := l.stats
	// What was handed out before the allowance shrank takes a collection or two to go.
	stats.BudgetBytes = max(l.allowance(), stats.ArmedBytes+stats.IdleBytes)
	return stats
}

// sharedBytes is what the shared pools have armed or idle between them.
var sharedBytes atomic.Int64

// count changes the bytes that are armed and idle. The caller holds mu.
func (l *ledger) count(armed, idle int) {
	l.stats.ArmedBytes += armed
	l.stats.IdleBytes += idle
	if l.shared {
		sharedBytes.Add(int64(armed + idle))
	}
}

// charge counts size more bytes as armed, if there is room. The caller holds mu.
func (l *ledger) charge(size int) bool {
	if size > l.allowance()-l.stats.ArmedBytes-l.stats.IdleBytes {
		return false
	}
	if l.shared && sharedBytes.Load()+int64(size) > l.share {
		return false
	}
	l.count(size, 0)
	return true
}

// miss records that nothing was idle, and reports whether it could charge for a
// new allocation of size bytes. If so, the caller must arm one.
func (l *ledger) miss(size int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Misses++
	if !l.watching {
		l.share = currentShare(l.heapShare)
		l.watch() // even if there is no room, since the allowance may grow
	}
	return l.charge(size)
}

// watch schedules afterCollection. The caller holds mu.
//
// That is the finalizer of some garbage, and so shares the finalizer goroutine with the pool's memory. While
// that goroutine is blocked nothing expires, the budget stays full, and no more memory joins the queue.
func (l *ledger) watch() {
	l.watching = true
	runtime.SetFinalizer(new(*byte), func(**byte) { l.afterCollection() })
}

func (l *ledger) afterCollection() {
	for _, b := range l.bins {
		b.expire()
	}
	share := currentShare(l.heapShare)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.share = share
	l.watching = false
	if l.stats.ArmedBytes+l.stats.IdleBytes > 0 {
		l.watch()
	}
}

// baseFootprint is roughly what a small server has resident besides its heap.
const baseFootprint = 12 << 20

// currentShare returns how many bytes come to the given fraction of peak memory, or fewer
// if the heap is near its limit. A fraction of 0 sets no bound.
func currentShare(fraction float64) int64 {
	if fraction == 0 {
		return math.MaxInt64
	}
	goal, limit := float64(idle.ReadMetric("/gc/heap/goal:bytes")), float64(idle.ReadLimit())
	// The limit also covers stacks and the runtime's own memory, which get the
	// other half of the room under it.
	share := min(fraction*(goal+baseFootprint), (limit-goal)/2)
	return int64(max(share, 0))
}

// allowance returns the part of the budget that may be used for now. The caller holds mu.
func (l *ledger) allowance() int { return int(min(l.share, int64(l.budget))) }
