package bufpool

import (
	"math"
	"slices"
	"sync"

	"github.com/rebuf/rebuf/internal/address"
)

const (
	maxShards    = 64 // one bit each in Pool.stocked
	affinityBits = 8
	cacheLine    = 128
)

// A shard is the part of a pool that one goroutine at a time uses.
type shard struct {
	bit uint64

	mu sync.Mutex // guards the rest
	// credit is room under the idle cap that this shard has reserved and not
	// filled. It spares Get and Put a counter that all cores would share.
	credit int64
	gets   uint64 // since this shard's last miss
	bins   []bin

	_ [cacheLine]byte
}

// A bin is one class within one shard.
type bin struct {
	// idle is a stack, so the buffer most likely to be cached goes out first.
	idle      []*[]byte
	idleBytes int
	// untouched counts the buffers at its bottom that no Get has reached since
	// the last sweep.
	untouched int

	hits, misses, borrows, drops uint64
}

// countReuse counts a Get that was served from this class, or else from a larger one.
func (b *bin) countReuse(sameClass bool) {
	if sameClass {
		b.hits++
	} else {
		b.borrows++
	}
}

// lockHome locks and returns the calling goroutine's shard. Go does not tell
// which core is running, so the stack stands in for it, and a goroutine that
// finds its shard busy moves to the next for good.
func (p *Pool) lockHome() *shard {
	slot := &p.affinity[address.OfGoroutine(affinityBits)]
	mask := uint32(len(p.shards) - 1)
	s := &p.shards[slot.Load()&mask]
	if !s.mu.TryLock() {
		s = &p.shards[slot.Add(1)&mask]
		s.mu.Lock()
	}
	return s
}

// pop returns a buffer from s, which is locked, or nil.
func (p *Pool) pop(s *shard, class int) *[]byte {
	b := &s.bins[class]
	top := len(b.idle) - 1
	if top < 0 {
		return nil
	}
	buf := b.idle[top]
	b.idle[top] = nil
	b.idle = b.idle[:top]
	b.untouched = min(b.untouched, top)
	b.idleBytes -= cap(*buf)
	s.credit += int64(cap(*buf))
	if p.creditors.Load()&s.bit == 0 {
		p.creditors.Or(s.bit)
	}
	return buf
}

func (s *shard) push(class int, buf *[]byte) {
	s.credit -= int64(cap(*buf))
	b := &s.bins[class]
	if b.idle == nil {
		// A smaller array would share its cache line with another shard's.
		b.idle = make([]*[]byte, 0, cacheLine/8)
	}
	b.idle = append(b.idle, buf)
	b.idleBytes += cap(*buf)
}

// discardUntouched lets go of untouched buffers, oldest first, until it has
// freed limit bytes. It starts a new period, and returns the bytes freed.
func (b *bin) discardUntouched(limit int64) (freed int64) {
	count := 0
	for ; count < b.untouched && freed < limit; count++ {
		freed += int64(cap(*b.idle[count]))
	}
	if count > 0 {
		b.idle = slices.Delete(b.idle, 0, count)
		if len(b.idle) == 0 {
			b.idle = nil
		}
		b.idleBytes -= int(freed)
	}
	b.untouched = len(b.idle)
	return freed
}

// discardAll empties b, and returns the bytes freed.
func (b *bin) discardAll() (freed int64) {
	b.untouched = len(b.idle)
	return b.discardUntouched(math.MaxInt64)
}
