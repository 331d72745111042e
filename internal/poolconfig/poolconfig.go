// Package poolconfig is what rebuf needs of package pool beyond its API: an option of its
// own, and a share of a pool's budget.
package poolconfig

import "github.com/rebuf/rebuf/internal/idle"

// Package pool sets these. They cannot name its types, since it imports this package.
var (
	// BudgetOf returns the cap of a *pool.Pool, for other idle memory to count against.
	BudgetOf func(pool any) idle.Budget
	// FollowHeap returns a pool.Option. With follows, only an amount in proportion to the
	// live heap outlasts a collection. The collector doubles whatever does, so that bounds
	// the peak memory of a program that collects often.
	FollowHeap func(follows bool) any
)
