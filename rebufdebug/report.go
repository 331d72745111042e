package rebufdebug

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/pool"
)

// A report is all that the page shows. Its field names are those of the JSON, on which
// scripts depend: add, but never change.
type report struct {
	Disabled   bool
	KillSwitch bool // whether the page may change anything
	Survey     bool
	// AllocatedBytes is all that the process has allocated since the Recycler was made.
	AllocatedBytes uint64

	Unscoped []unscopedMethod // the largest share first
	Scoped   []scopedMethod   // the most avoided first

	BorrowedBytes int64
	IdleSlabBytes int64
	Pool          pool.Stats
	Guard         rebuf.GuardStats
}

type unscopedMethod struct {
	Name string
	sides
	verdict
	rebuf.TrafficStats
}

type scopedMethod struct {
	Name string
	sides
	// AvoidedBytes is the allocation that recycling has saved, and Share that as a fraction of what
	// the process would have allocated without it.
	AvoidedBytes uint64
	Share        float64
	// Shortfalls say why it has not recycled more.
	Shortfalls []string
	rebuf.MethodStats
	// Advice and Traffic are the survey's, and are left out until that has seen a call.
	Advice  advice              `json:",omitempty"`
	Traffic *rebuf.TrafficStats `json:",omitempty"`
}

func newReport(stats *snapshot, killSwitch bool) report {
	r := report{
		Disabled: stats.Disabled, KillSwitch: killSwitch, Survey: stats.Traffic != nil, AllocatedBytes: stats.allocated,
		Unscoped: []unscopedMethod{}, Scoped: []scopedMethod{}, // so that JSON has no null for a list
		BorrowedBytes: stats.BorrowedBytes, IdleSlabBytes: stats.IdleSlabBytes, Pool: stats.Pool, Guard: stats.Guard,
	}
	for _, name := range slices.Sorted(maps.Keys(stats.Traffic)) {
		if _, scoped := stats.Methods[name]; !scoped {
			traffic := stats.Traffic[name]
			r.Unscoped = append(r.Unscoped, unscopedMethod{name, stats.details[name].sides, stats.advise(name, traffic), traffic})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stats.Methods)) {
		m := scopedMethod{Name: name, sides: stats.details[name].sides, Shortfalls: stats.shortfalls(name), MethodStats: stats.Methods[name]}
		m.AvoidedBytes = m.RecycledBytes
		m.Share = float64(m.AvoidedBytes) / float64(max(stats.allocated+m.AvoidedBytes, 1))
		if traffic, found := stats.Traffic[name]; found {
			m.Advice, m.Traffic = stats.advise(name, traffic).Advice, &traffic
		}
		r.Scoped = append(r.Scoped, m)
	}
	slices.SortStableFunc(r.Unscoped, func(a, b unscopedMethod) int { return cmp.Compare(b.Share, a.Share) })
	slices.SortStableFunc(r.Scoped, func(a, b scopedMethod) int { return cmp.Compare(b.AvoidedBytes, a.AvoidedBytes) })
	return r
}
