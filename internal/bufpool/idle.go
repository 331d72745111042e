package bufpool

import (
	"math"
	"math/bits"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/idle"
)

// This file keeps a pool's idle memory under its cap, and lets go of it.

// currentCap returns the cap on idle bytes that is in force.
func (p *Pool) currentCap() int64 {
	if p.followsLimit {
		return min(p.maxIdle, idle.Cap())
	}
	return p.maxIdle
}

const (
	// A pool that follows the heap keeps one in heapShare of the heap in use, less what the
	// process's other holders keep, but at least minHeapRoom.
	heapShare   = 4
	minHeapRoom = 12 << 20
	// Buffers above maxFrameSized leave half of that to the many that gRPC reads into.
	maxFrameSized = 32 << 10
)

// roomFor returns how full the pool may be once it has taken a buffer of the given size.
func (p *Pool) roomFor(size int64) int64 {
	if !p.followsHeap {
		return p.currentCap()
	}
	inUse, allIdle := idle.Heap()
	others := max(allIdle-p.reserved.Load(), 0)
	room := max(inUse/heapShare-others, minHeapRoom)
	if size > maxFrameSized {
		room /= 2
	}
	return min(room, p.currentCap())
}

// extendCredit tries to give home, which is locked, credit for size more bytes
// of the given class. It may unlock home meanwhile.
func (p *Pool) extendCredit(home *shard, class int, size int64) bool {
	room := p.roomFor(size)
	if size > room {
		return false
	}
	if !p.reserve(size-home.credit, room) {
		home.mu.Unlock()
		p.makeRoom(class, size, room)
		home.mu.Lock()
		if home.credit >= size {
			return true
		}
		if !p.reserve(size-home.credit, room) {
			p.refusedBytes.Add(size)
			return false
		}
	}
	home.credit = size
	return true
}

func (p *Pool) reserve(bytes, room int64) bool {
	for {
		reserved := p.reserved.Load()
		if bytes > room-reserved {
			return false
		}
		if p.reserved.CompareAndSwap(reserved, reserved+bytes) {
			return true
		}
	}
}

// makeRoom calls in the shards' credit. When a full pool keeps refusing buffers, it
// also evicts unused ones of other classes, so that a change in traffic need not wait
// for the timer. Averaged over the Puts, neither takes longer for more shards.
func (p *Pool) makeRoom(class int, size, room int64) {
	for creditors := p.creditors.Load(); creditors != 0; creditors &= creditors - 1 {
		s := &p.shards[bits.TrailingZeros64(creditors)]
		s.mu.Lock()
		p.reserved.Add(-s.credit)
		s.credit = 0
		p.creditors.And(^s.bit)
		s.mu.Unlock()
		if size <= room-p.reserved.Load() {
			return
		}
	}
	paidFor := p.evictionDebt.Add(-1) <= 0
	refused := p.refusedBytes.Load()
	if paidFor && refused >= room/16 && p.refusedBytes.CompareAndSwap(refused, 0) {
		p.evictionDebt.Store(p.sweep(class, refused+size))
	}
}

// eachStockedBin calls visit, under the shard's lock, for each bin that may hold buffers.
func (p *Pool) eachStockedBin(spared int, visit func(class int, b *bin)) {
	for class := range p.stocked {
		if class == spared {
			continue
		}
		for shards := p.stocked[class].Load(); shards != 0; shards &= shards - 1 {
			s := &p.shards[bits.TrailingZeros64(shards)]
			s.mu.Lock()
			visit(class, &s.bins[class])
			if len(s.bins[class].idle) == 0 {
				p.stocked[class].And(^s.bit)
			}
			s.mu.Unlock()
		}
	}
}

const noClass = -1

// sweep frees about limit bytes of the buffers that have gone unused since the last
// sweep, in every class but spared. It returns how many bins it visited.
func (p *Pool) sweep(spared int, limit int64) (visited int64) {
	p.eachStockedBin(spared, func(_ int, b *bin) {
		freed := b.discardUntouched(limit)
		p.reserved.Add(-freed)
		limit -= freed
		visited++
	})
	return visited
}

// A holder is a Pool as package idle sees it.
type holder Pool

func (h *holder) Bytes() (bytes int64) {
	(*Pool)(h).eachStockedBin(noClass, func(_ int, b *bin) { bytes += int64(b.idleBytes) })
	return bytes
}

func (h *holder) Sweep() { (*Pool)(h).sweep(noClass, math.MaxInt64) }

func (h *holder) Yield() {
	p := (*Pool)(h)
	p.eachStockedBin(noClass, func(class int, b *bin) {
		for _, buf := range b.idle {
			p.spares[class].Add(buf)
		}
		p.reserved.Add(-b.discardAll())
	})
}

// Budget returns p's cap, for other idle memory to count against.
func (p *Pool) Budget() idle.Budget { return (*budget)(p) }

// A budget is a Pool's cap, for idle memory that is not in buffers.
type budget Pool

func (b *budget) Reserve(bytes int64) idle.Verdict {
	p := (*Pool)(b)
	room := p.currentCap()
	if p.reserve(bytes, room) {
		return idle.Keep
	}
	p.makeRoom(noClass, bytes, room)
	switch {
	case p.reserve(bytes, room):
		return idle.Keep
	case room < p.maxIdle:
		return idle.Spare
	}
	p.refusedBytes.Add(bytes)
	return idle.Drop
}

func (b *budget) Release(bytes int64) { b.reserved.Add(-bytes) }

func (b *budget) FollowsLimit() bool { return b.followsLimit }

func (b *budget) Reserved() *atomic.Int64 { return b.reserved }
