package reclaim

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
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
	heapShare float64                 // 0 for none
	bins      []interface{ expire() } // constant once the pool is in use

	// mu guards what follows, and the bins' lists. One lock is enough: setting a
	// finalizer or allocating a large array takes a global one in the runtime.
	mu        sync.Mutex
	stats     Stats
	allowance int  // the part of the budget that may be used for now
	watching  bool // whether afterCollection is due
}

// newLedger returns a ledger for allocations that cost at least smallest.
func newLedger(budget, smallest int, heapShare float64) (*ledger, error) {
	if budget < 0 {
		return nil, fmt.Errorf("autopool: budget %d is negative", budget)
	}
	if budget > 0 && budget < smallest {
		return nil, fmt.Errorf("autopool: a budget of %d bytes has no room for one allocation of %d; 0 turns recycling off", budget, smallest)
	}
	l := &ledger{budget: budget, heapShare: heapShare, stats: Stats{BudgetBytes: budget}}
	l.allowance = l.currentAllowance()
	return l, nil
}

func (l *ledger) snapshot() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stats
}

// charge counts size more bytes as armed, if there is room. The caller holds mu.
func (l *ledger) charge(size int) bool {
	if size > l.allowance-l.stats.ArmedBytes-l.stats.IdleBytes {
		return false
	}
	l.stats.ArmedBytes += size
	return true
}

// miss records that nothing was idle, and reports whether it could charge for a
// new allocation of size bytes. If so, the caller must arm one.
func (l *ledger) miss(size int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Misses++
	if !l.watching {
		l.watch() // even if there is no room, since the allowance may grow
	}
	return l.charge(size)
}

// A sentinel is garbage whose finalizer reports a collection. It shares the
// finalizer goroutine with the pool's memory, so while that goroutine is blocked
// nothing expires, the budget stays full, and no more memory joins the queue.
type sentinel struct{ ledger *ledger }

// watch schedules afterCollection. The caller holds mu.
func (l *ledger) watch() {
	l.watching = true
	runtime.SetFinalizer(&sentinel{l}, func(c *sentinel) { c.ledger.afterCollection() })
}

func (l *ledger) afterCollection() {
	for _, b := range l.bins {
		b.expire()
	}
	allowance := l.currentAllowance()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.allowance = allowance
	l.watching = false
	if l.stats.ArmedBytes+l.stats.IdleBytes > 0 {
		l.watch()
	}
}

// baseFootprint is roughly what a small server has resident besides its heap.
const baseFootprint = 12 << 20

// currentAllowance returns how much of the budget may be used for now.
func (l *ledger) currentAllowance() int {
	if l.heapShare == 0 {
		return l.budget
	}
	samples := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}, {Name: "/gc/gomemlimit:bytes"}}
	metrics.Read(samples)
	goal, limit := float64(samples[0].Value.Uint64()), float64(samples[1].Value.Uint64())
	// The limit also covers stacks and the runtime's own memory, which get the
	// other half of the room under it.
	share := min(l.heapShare*(goal+baseFootprint), (limit-goal)/2)
	if share >= float64(l.budget) {
		return l.budget
	}
	return int(max(share, 0))
}
