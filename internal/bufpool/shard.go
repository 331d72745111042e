package bufpool

import (
	"sync"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/idle"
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
	idle                         idle.Stack[[]byte]
	hits, borrows, misses, drops uint64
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
	buf, size := s.bins[class].idle.Pop()
	s.credit += size
	if buf != nil && p.creditors.Load()&s.bit == 0 {
		p.creditors.Or(s.bit)
	}
	return buf
}
