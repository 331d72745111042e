package idle

import "sync/atomic"

// A Budget bounds the idle bytes of one or more holders. It is safe for concurrent use.
type Budget struct {
	// These are constant.
	Max int64
	// FollowsLimit means that the memory limit may lower Max, and empty the holders.
	FollowsLimit bool
	// CallIn, unless it is nil, releases some bytes that were reserved ahead of need. It reports
	// false if there were none.
	CallIn func() bool
	// Reserved is an allocation of its own, so that reading it does not keep a dropped holder alive.
	Reserved *atomic.Int64
}

// Cap returns the bound that is in force.
func (b *Budget) Cap() int64 {
	if b.FollowsLimit {
		return min(b.Max, Cap())
	}
	return b.Max
}

// Reserve counts more bytes, and reports false if the total would then be over room, which is at most Cap.
func (b *Budget) Reserve(bytes, room int64) bool {
	for bytes <= room {
		reserved := b.Reserved.Load()
		fits := bytes <= room-reserved
		if fits && b.Reserved.CompareAndSwap(reserved, reserved+bytes) {
			return true
		}
		if !fits && (b.CallIn == nil || !b.CallIn()) {
			break
		}
	}
	return false
}

// Release undoes Reserve.
func (b *Budget) Release(bytes int64) { b.Reserved.Add(-bytes) }
