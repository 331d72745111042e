package bufpool

import (
	"math/bits"

	"github.com/rebuf/rebuf/internal/idle"
)

// This file keeps a pool's idle memory under its cap, and lets go of it.

const (
	// A pool that follows the heap keeps one in heapShare of the heap in use, less what the
	// process's other holders keep, but at least minHeapRoom.
	heapShare   = 4
	minHeapRoom = 12 << 20
	// Buffers above maxFrameSized leave half of that to the many that gRPC reads into.
	maxFrameSized = 32 << 10
)

// Budget returns p's cap, for other idle memory to count against.
func (p *Pool) Budget() *idle.Budget { return &p.budget }

// roomFor returns how full the pool may be once it has taken a buffer of the given size.
func (p *Pool) roomFor(size int64) int64 {
	if !p.followsHeap {
		return p.budget.Cap()
	}
	inUse, allIdle := idle.Heap()
	others := max(allIdle-p.budget.Reserved.Load(), 0)
	room := max(inUse/heapShare-others, minHeapRoom)
	if size > maxFrameSized {
		room /= 2
	}
	return min(room, p.budget.Cap())
}

// reserve finds room in the budget for buf, which is of the given class, or else gives it up.
func (p *Pool) reserve(home *shard, class int, buf *[]byte) bool {
	size := int64(cap(*buf))
	room := p.roomFor(size)
	if p.budget.Reserve(size, room) {
		return true
	}
	// A full pool that keeps refusing buffers evicts the unused ones of other classes, so that a
	// change in traffic need not wait for the timer.
	if size <= room && p.refusedBytes.Add(size) > max(room/16, size) {
		p.refusedBytes.Store(0)
		p.sweep(class)
	}
	if room == p.budget.Cap() {
		home.mu.Lock()
		home.bins[class].drops++
		home.mu.Unlock()
	}
	// If the heap or the memory limit is the cause, buf can be reused until the next collection.
	// Otherwise the pool would make more garbage than a sync.Pool.
	if room < p.budget.Max {
		p.spares[class].Add(buf)
	}
	return false
}

// callInCredit releases the credit of one shard, and reports false if none has any.
func (p *Pool) callInCredit() bool {
	creditors := p.creditors.Load()
	if creditors == 0 {
		return false
	}
	s := &p.shards[bits.TrailingZeros64(creditors)]
	s.mu.Lock()
	defer s.mu.Unlock()
	p.budget.Release(s.credit)
	s.credit = 0
	p.creditors.And(^s.bit)
	return true
}

// stockedBins yields each bin that may hold buffers, with its class, under its shard's lock.
func (p *Pool) stockedBins(yield func(class int, b *bin) bool) {
	for class := range p.stocked {
		for shards := p.stocked[class].Load(); shards != 0; shards &= shards - 1 {
			s := &p.shards[bits.TrailingZeros64(shards)]
			s.mu.Lock()
			more := yield(class, &s.bins[class])
			s.mu.Unlock()
			if !more {
				return
			}
		}
	}
}

// sweep frees the buffers that have gone unused since the last sweep, in every class but spared.
func (p *Pool) sweep(spared int) {
	for class, b := range p.stockedBins {
		if class != spared {
			p.budget.Release(b.idle.Sweep())
		}
	}
}

// A holder is a Pool as package idle sees it.
type holder struct{ *Pool }

func (h holder) Sweep() { h.sweep(-1) }

func (h holder) Bytes() (bytes int64) {
	for _, b := range h.stockedBins {
		bytes += b.idle.Bytes
	}
	return bytes
}

func (h holder) Yield() {
	for class, b := range h.stockedBins {
		h.budget.Release(b.idle.Empty(&h.spares[class]))
	}
}
