package reclaim

import (
	"runtime"
	"slices"
	"sync/atomic"
	"weak"
)

// loanTerm is the number of collections after which memory that has not come
// back is taken to be kept for good. The first may have been under way when the
// loan began, and memory that an armed object points to takes one more.
const loanTerm = 3

// A Bin recycles allocations of one type. Each is in one of three states:
//
//   - Armed: handed out with a finalizer, and listed in loans.
//   - Idle: returned by its finalizer, and listed in idle. Nothing else points to
//     it, so the next collection frees it.
//   - Ordinary memory, which the bin has forgotten.
type Bin[T any] struct {
	ledger    *ledger
	size      int      // what each allocation costs the budget
	finalizer func(*T) // b.receive, bound once

	stocked atomic.Bool // whether idle has entries; written under ledger.mu

	// The rest is guarded by ledger.mu.
	idle     []weak.Pointer[T]           // oldest first
	seasoned int                         // how many of idle the last expire left there
	loans    [loanTerm][]weak.Pointer[T] // by age; an entry is cleared when its loan ends
}

func newBin[T any](l *ledger, size int) *Bin[T] {
	b := &Bin[T]{ledger: l, size: size}
	b.finalizer = b.receive
	l.bins = append(l.bins, b)
	return b
}

// NewBin returns a pool of objects, which charges cost bytes of its budget for each.
func NewBin[T any](budgetBytes, cost int) (*Bin[T], error) {
	l, err := newLedger(budgetBytes, cost, 0)
	if err != nil {
		return nil, err
	}
	return newBin[T](l, cost), nil
}

// Get returns an object. It calls reset for one that is reused.
func (b *Bin[T]) Get(reset func(*T)) *T {
	if object := b.reuse(); object != nil {
		reset(object)
		return object
	}
	if b.ledger.miss(b.size) {
		return b.allocate()
	}
	return new(T)
}

// Stats returns a consistent snapshot of b's ledger.
func (b *Bin[T]) Stats() Stats { return b.ledger.snapshot() }

// allocate returns a new armed T, for which the ledger has been charged.
func (b *Bin[T]) allocate() *T {
	object := new(T)
	ref := weak.Make(object)
	b.ledger.mu.Lock()
	defer b.ledger.mu.Unlock()
	b.arm(object, ref)
	return object
}

// arm starts a loan. The caller holds ledger.mu.
func (b *Bin[T]) arm(object *T, ref weak.Pointer[T]) {
	runtime.SetFinalizer(object, b.finalizer)
	b.loans[0] = append(b.loans[0], ref)
}

// reuse returns a T as its last owner left it, or nil if none is idle.
func (b *Bin[T]) reuse() *T {
	if !b.stocked.Load() {
		return nil
	}
	l := b.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(b.idle) > 0 {
		last := len(b.idle) - 1
		ref := b.idle[last]
		b.setIdle(b.idle[:last])
		b.seasoned = min(b.seasoned, last)
		object := ref.Value()
		if object == nil {
			continue
		}
		l.stats.Hits++
		l.stats.ReusedBytes += uint64(b.size)
		if l.charge(b.size) { // fails only if the allowance has shrunk
			b.arm(object, ref)
		}
		return object
	}
	return nil
}

// receive is the finalizer: nothing else points into object.
func (b *Bin[T]) receive(object *T) {
	ref := weak.Make(object) // the collector has cleared the loan's
	l := b.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(-b.size, 0)
	l.stats.ReturnedBytes += uint64(b.size)
	b.setIdle(append(b.idle, ref))
}

// setIdle replaces b.idle. The caller holds ledger.mu.
func (b *Bin[T]) setIdle(idle []weak.Pointer[T]) {
	b.ledger.count(0, (len(idle)-len(b.idle))*b.size)
	b.idle = idle
	b.stocked.Store(len(idle) > 0)
}

// expire runs after a collection. It takes off the budget the idle memory which
// that has freed, and the loans that have reached their term.
func (b *Bin[T]) expire() {
	l := b.ledger
	l.mu.Lock()
	// The oldest die first. The search stops at the first survivor, because a
	// Value taken during a collection lives through that collection.
	freed := b.seasoned
	for freed < len(b.idle) && b.idle[freed].Value() == nil {
		freed++
	}
	b.setIdle(slices.Delete(b.idle, 0, freed))
	b.seasoned = len(b.idle)
	overdue := b.loans[loanTerm-1]
	copy(b.loans[1:], b.loans[:])
	b.loans[0] = nil
	l.mu.Unlock()

	for _, ref := range overdue {
		// A weak pointer is cleared as the finalizer is queued, so each loan is
		// settled either by receive or here. Disarming also frees an object in a
		// cycle, whose finalizer would keep it for ever.
		if object := ref.Value(); object != nil {
			runtime.SetFinalizer(object, nil)
			l.mu.Lock()
			l.count(-b.size, 0)
			l.mu.Unlock()
		}
	}
}
