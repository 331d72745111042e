// Package poolconfig is what rebuf needs of package pool beyond its API: an option of its
// own, and a share of a pool's budget.
package poolconfig

import "github.com/rebuf/rebuf/internal/idle"

// BudgetOf returns the cap of a *pool.Pool, for other idle memory to count against. Package
// pool sets it.
var BudgetOf func(pool any) idle.Budget

// Config configures a pool.
type Config struct {
	Sizes   []int
	MaxIdle int
	// FollowsLimit means that the memory limit may lower the cap, and empty the pool.
	FollowsLimit bool
	// FollowsHeap means that only an amount in proportion to the live heap outlasts a
	// collection. The collector doubles whatever does, so that bounds the peak memory of
	// a program that collects often.
	FollowsHeap bool
}
