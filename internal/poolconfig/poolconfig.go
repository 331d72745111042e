// Package poolconfig holds what package pool's options set, so that rebuf can make an
// option that is not part of the API.
package poolconfig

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
