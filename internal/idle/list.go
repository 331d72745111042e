package idle

import (
	"slices"
	"sync"
)

// A Stack holds idle things, so that the one most likely to be cached goes out first. The zero
// value is empty. It is not safe for concurrent use.
type Stack[T any] struct {
	entries []stackEntry[T]
	Bytes   int64 // of all the entries
	// untouched counts the entries at the bottom that no Pop has reached since the last Sweep.
	untouched int
}

type stackEntry[T any] struct {
	item  *T
	bytes int64
}

// Push takes over an item that holds the given bytes.
func (s *Stack[T]) Push(item *T, bytes int64) {
	if s.entries == nil {
		s.entries = make([]stackEntry[T], 0, 8) // a smaller array would share its cache line with another's
	}
	s.entries = append(s.entries, stackEntry[T]{item, bytes})
	s.Bytes += bytes
}

// Pop returns an item, which the caller owns, or nil.
func (s *Stack[T]) Pop() (item *T, bytes int64) {
	top := len(s.entries) - 1
	if top < 0 {
		return nil, 0
	}
	entry := s.entries[top]
	s.entries[top].item = nil
	s.entries, s.untouched = s.entries[:top], min(s.untouched, top)
	s.Bytes -= entry.bytes
	return entry.item, entry.bytes
}

// Sweep drops what has gone unused since the last Sweep, and returns its bytes.
func (s *Stack[T]) Sweep() (freed int64) {
	for _, entry := range s.entries[:s.untouched] {
		freed += entry.bytes
	}
	s.entries = slices.Delete(s.entries, 0, s.untouched)
	if len(s.entries) == 0 {
		s.entries = nil
	}
	s.Bytes, s.untouched = s.Bytes-freed, len(s.entries)
	return freed
}

// Empty moves all of s to spares, which is nil to drop it. It returns the bytes that s had.
func (s *Stack[T]) Empty(spares *Spares[T]) (freed int64) {
	for i := 0; i < len(s.entries) && spares != nil; i++ {
		spares.Add(s.entries[i].item)
	}
	freed, *s = s.Bytes, Stack[T]{}
	return freed
}

// A List holds things between uses. Unlike a sync.Pool it has a budget, and outlasts
// collections while the heap is far from its limit. It is safe for concurrent use.
type List[T any] struct {
	watch  Watch
	spares Spares[T]

	mu    sync.Mutex // guards stack
	stack Stack[T]
}

// NewList returns an empty List.
func NewList[T any](budget *Budget) *List[T] {
	l := new(List[T])
	l.watch.Init(l, budget)
	return l
}

// Take returns an item, which the caller owns, or nil.
func (l *List[T]) Take() *T {
	l.mu.Lock()
	item, bytes := l.stack.Pop()
	l.mu.Unlock()
	if item == nil {
		return l.spares.Take()
	}
	l.watch.budget.Release(bytes)
	return item
}

// Put takes over an item that holds the given bytes.
func (l *List[T]) Put(item *T, bytes int) {
	budget := l.watch.budget
	switch room := budget.Cap(); {
	case budget.Reserve(int64(bytes), room):
		l.mu.Lock()
		l.stack.Push(item, int64(bytes))
		l.mu.Unlock()
		l.watch.Holding()
	case room < budget.Max: // the memory limit is the cause, so it may be reused for now
		l.spares.Add(item)
	}
}

// Bytes implements Holder.
func (l *List[T]) Bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stack.Bytes
}

// Sweep implements Holder.
func (l *List[T]) Sweep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watch.budget.Release(l.stack.Sweep())
}

// Yield implements Holder.
func (l *List[T]) Yield() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watch.budget.Release(l.stack.Empty(&l.spares))
}
