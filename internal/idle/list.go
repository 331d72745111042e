package idle

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A Verdict is what a Budget says of something that has become idle.
type Verdict int

const (
	// Keep means that the Budget has counted it.
	Keep Verdict = iota
	// Spare means that the memory limit has no room for it, but it may be reused for now.
	Spare
	// Drop means that the Budget is full.
	Drop
)

// A Budget bounds the idle bytes of one or more Lists. It is safe for concurrent use.
type Budget interface {
	Reserve(bytes int64) Verdict
	// Release gives back bytes that were kept.
	Release(bytes int64)
	// FollowsLimit reports whether what is kept gives way to the memory limit.
	FollowsLimit() bool
	// Reserved returns the count of what is kept, as Watch.Init takes it.
	Reserved() *atomic.Int64
}

// A List holds things between uses. Unlike a sync.Pool it has a budget, and outlasts
// collections while the heap is far from its limit. It is safe for concurrent use.
type List[T any] struct {
	budget Budget
	watch  Watch
	spares Spares[T]

	mu sync.Mutex // guards the rest
	// entries is a stack, so the one most likely to be cached goes out first.
	entries []listEntry[T]
	bytes   int64
	// untouched counts the entries at its bottom that nothing has taken since the last sweep.
	untouched int
}

type listEntry[T any] struct {
	item  *T
	bytes int64
}

// NewList returns an empty List.
func NewList[T any](budget Budget) *List[T] {
	l := &List[T]{budget: budget}
	l.watch.Init(l, budget.FollowsLimit(), budget.Reserved())
	return l
}

// Take returns an item, which the caller owns, or nil.
func (l *List[T]) Take() *T {
	l.mu.Lock()
	top := len(l.entries) - 1
	if top < 0 {
		l.mu.Unlock()
		return l.spares.Take()
	}
	entry := l.entries[top]
	l.entries[top] = listEntry[T]{}
	l.entries = l.entries[:top]
	l.bytes -= entry.bytes
	l.untouched = min(l.untouched, top)
	l.mu.Unlock()
	l.budget.Release(entry.bytes)
	return entry.item
}

// Put takes over an item that holds the given bytes.
func (l *List[T]) Put(item *T, bytes int) {
	switch l.budget.Reserve(int64(bytes)) {
	case Keep:
		l.mu.Lock()
		l.entries = append(l.entries, listEntry[T]{item, int64(bytes)})
		l.bytes += int64(bytes)
		l.mu.Unlock()
		l.watch.Holding()
	case Spare:
		l.spares.Add(item)
	case Drop:
	}
}

// Bytes implements Holder.
func (l *List[T]) Bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bytes
}

// Sweep implements Holder.
func (l *List[T]) Sweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.discard(l.untouched)
}

// Yield implements Holder.
func (l *List[T]) Yield() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range l.entries {
		l.spares.Add(entry.item)
	}
	l.discard(len(l.entries))
}

// discard drops the oldest entries, and starts a new period. The caller holds the lock.
func (l *List[T]) discard(count int) {
	for _, entry := range l.entries[:count] {
		l.bytes -= entry.bytes
		l.budget.Release(entry.bytes)
	}
	l.entries = slices.Delete(l.entries, 0, count)
	l.untouched = len(l.entries)
}
