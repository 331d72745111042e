package core

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/scope"
)

// These are for the whole process, since the code under test makes its own Recyclers.
var (
	override        atomic.Pointer[func(*Settings)]
	scopedUnchecked atomic.Bool
)

// A Checker is a Watcher that is told of the methods that its Recyclers scope.
type Checker interface {
	Follow(scoped map[string]*scope.Method)
}

// Override has change applied to the Settings of every new Recycler, until restore is called.
func Override(change func(*Settings)) (restore func()) {
	previous := override.Swap(&change)
	return func() { override.Store(previous) }
}

// HasScopedUnchecked reports whether any Recycler with scopes has been made without a Checker.
func HasScopedUnchecked() bool { return scopedUnchecked.Load() }

// applyOverride comes after a Recycler's own options.
func (s *Settings) applyOverride() {
	if change := override.Load(); change != nil {
		(*change)(s)
	}
}

// announce gives a new Recycler's methods to its Checker, if it has one.
func (s *Settings) announce(scoped map[string]*scope.Method) {
	if checker, checked := s.Watcher.(Checker); checked {
		checker.Follow(scoped)
	} else if len(scoped) > 0 {
		scopedUnchecked.Store(true)
	}
}
