package core

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/reclaim"
	"github.com/rebuf/rebuf/internal/scope"
)

// Settings holds what rebuf's options set. Package rebuftest makes options of its own.
type Settings struct {
	Pool           *bufpool.Pool
	ForcedCodec    bool
	WithoutCodec   bool
	BulkAllocation bool
	BulkTransport  bool
	Scoped         []string
	WholeMessages  []string // those of Scoped that lend whole messages
	Threshold      int
	ReclaimBudget  *int // nil unless WithReclaim has set one, which is valid
	Survey         bool
	Watcher        block.Watcher
	// These two are rebuftest's. Follow, unless it is nil, is told of the methods that a new Recycler scopes.
	Strict bool
	Follow func(scoped map[string]*scope.Method)
}

// AsksForCodec reports whether the program needs rebuf's codec, even in place of its own.
func (s *Settings) AsksForCodec() bool { return s.ForcedCodec || len(s.Scoped) > 0 }

// newReclaim returns the memory that the collector hands back, for Make and for received payloads.
// It carries finalizers, so payloads get it only if the program has agreed to that.
func (s *Settings) newReclaim() (forMake, forPayloads *reclaim.Bytes) {
	if s.ReclaimBudget != nil {
		arrays, _ := reclaim.NewBytes(*s.ReclaimBudget, 0, false)
		return arrays, arrays
	}
	arrays, _ := reclaim.NewBytes(256<<20, 0.2, true) // valid constants
	if s.BulkAllocation {
		return arrays, arrays
	}
	return arrays, nil
}

// These are for the whole process, since the code under test makes its own Recyclers.
var (
	override        atomic.Pointer[func(*Settings)]
	scopedUnchecked atomic.Bool
)

// Override has change applied to the Settings of every new Recycler, until restore is called.
func Override(change func(*Settings)) (restore func()) {
	previous := override.Swap(&change)
	return func() { override.Store(previous) }
}

// HasScopedUnchecked reports whether any Recycler with scopes has been made without Follow.
func HasScopedUnchecked() bool { return scopedUnchecked.Load() }
