package rebufdebug

import (
	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/idle"
)

// A snapshot is a Recycler's statistics, and what else the advice needs to know.
type snapshot struct {
	rebuf.Stats
	// allocated is all that the process has allocated since the Recycler was made.
	allocated uint64
	bulk      bool // whether bulk allocation is on
	details   map[string]details
}

// details are those of one method.
type details struct {
	sides
	abandonedBy [block.CauseCount]uint64 // bytes
	// These are as in scope.Method.
	withoutScope, withOwnCancellation uint64
	wholeMessages                     bool
}

// sides says where a method's calls have been seen.
type sides struct{ Served, Called bool }

func (s sides) with(seen *block.Sides) sides {
	return sides{s.Served || seen.Served.Load(), s.Called || seen.Called.Load()}
}

func takeSnapshot(r *rebuf.Recycler) *snapshot {
	s := &snapshot{Stats: r.Stats(), details: make(map[string]details)}
	if r == nil {
		return s
	}
	state := (*core.Handle)(r).Open()
	s.allocated, s.bulk = uint64(idle.ReadMetric(core.AllocatedMetric)-state.AllocatedBefore), state.Settings.BulkAllocation
	if state.Survey != nil {
		for m := range state.Survey.Methods {
			s.details[m.Name] = details{sides: sides{}.with(&m.Sides)}
		}
	}
	for name, m := range state.Methods {
		d := details{sides: s.details[name].with(&m.Sides)}
		d.withoutScope, d.withOwnCancellation = uint64(m.WithoutScope.Load()), uint64(m.WithOwnCancellation.Load())
		d.wholeMessages = m.WholeMessages
		for cause := range block.CauseCount {
			d.abandonedBy[cause] = uint64(m.AbandonedBy[cause].Load())
		}
		s.details[name] = d
	}
	return s
}

// share returns bytes as a fraction of the process's allocation.
func (s *snapshot) share(bytes uint64) float64 {
	// Savings are measured against stock gRPC, so they may come to more than is allocated now.
	return float64(bytes) / float64(max(s.allocated, bytes, 1))
}
