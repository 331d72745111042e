package idle

import (
	"slices"
	"sync"
	"sync/atomic"
	"weak"
)

// Spares is a stack of things that may be reused until the next collection frees them. To
// the collector they are garbage already, so they bring no collection closer. The zero
// value is empty, and it is safe for concurrent use.
type Spares[T any] struct {
	stocked atomic.Bool // written under mu; spares Take the lock

	mu     sync.Mutex // guards the rest
	items  []weak.Pointer[T]
	pruned int // how many items the last pruning left
}

// Add takes item over.
func (s *Spares[T]) Add(item *T) {
	ref := weak.Make(item)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.items) >= 2*max(s.pruned, 1024) {
		s.items = slices.DeleteFunc(s.items, func(ref weak.Pointer[T]) bool { return ref.Value() == nil })
		s.pruned = len(s.items)
	}
	s.items = append(s.items, ref)
	s.stocked.Store(true)
}

// Take returns an item, which the caller owns, or nil.
func (s *Spares[T]) Take() *T {
	if !s.stocked.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.items) > 0 {
		top := len(s.items) - 1
		item := s.items[top].Value()
		s.items = slices.Delete(s.items, top, top+1)
		if item != nil {
			return item
		}
	}
	s.items, s.pruned = nil, 0
	s.stocked.Store(false)
	return nil
}
