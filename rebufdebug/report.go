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

	Unscoped []unscopedMethod // the largest saving first
	Scoped   []scopedMethod   // the most avoided first

	BorrowedBytes int64
	IdleSlabBytes int64
	Pool          pool.Stats
	Guard         rebuf.GuardStats
}

type unscopedMethod struct {
	Name string
	verdict
	rebuf.TrafficStats
}

type scopedMethod struct {
	Name string
	// AvoidedBytes is the allocation that recycling has saved.
	AvoidedBytes uint64
	rebuf.MethodStats
	// Advice and Traffic are the survey's, and are left out until that has seen a call.
	Advice  advice              `json:",omitempty"`
	Traffic *rebuf.TrafficStats `json:",omitempty"`
}

func newReport(stats rebuf.Stats, killSwitch bool) report {
	r := report{
		Disabled: stats.Disabled, KillSwitch: killSwitch, Survey: stats.Traffic != nil,
		Unscoped: []unscopedMethod{}, Scoped: []scopedMethod{}, // so that JSON has no null for a list
		BorrowedBytes: stats.BorrowedBytes, IdleSlabBytes: stats.IdleSlabBytes, Pool: stats.Pool, Guard: stats.Guard,
	}
	for _, name := range slices.Sorted(maps.Keys(stats.Traffic)) {
		if _, scoped := stats.Methods[name]; !scoped {
			traffic := stats.Traffic[name]
			r.Unscoped = append(r.Unscoped, unscopedMethod{name, advise(name, traffic), traffic})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stats.Methods)) {
		m := scopedMethod{Name: name, AvoidedBytes: stats.Methods[name].RecycledBytes, MethodStats: stats.Methods[name]}
		if traffic, found := stats.Traffic[name]; found {
			m.Advice, m.Traffic = advise(name, traffic).Advice, &traffic
		}
		r.Scoped = append(r.Scoped, m)
	}
	slices.SortStableFunc(r.Unscoped, func(a, b unscopedMethod) int {
		return cmp.Compare(b.SavingBytes, a.SavingBytes)
	})
	slices.SortStableFunc(r.Scoped, func(a, b scopedMethod) int { return cmp.Compare(b.AvoidedBytes, a.AvoidedBytes) })
	return r
}
