// Package pool recycles byte slices by size class. A [Pool] fits grpc-go's
// mem.BufferPool, and is as useful without gRPC.
//
// Unlike a sync.Pool, it keeps its buffers across collections, never holds more
// than a set number of idle bytes, and lets go of whatever has gone unused for
// 20 seconds, or sooner if its traffic moves on to other sizes or the heap nears
// the memory limit. A buffer that is never put back is ordinary garbage.
package pool

import (
	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/idle"
)

// A Pool is a set of idle buffers, sorted into size classes. Create one with
// [New] or [Nop]. It is safe for concurrent use, and needs no closing.
type Pool bufpool.Pool

func (p *Pool) inner() *bufpool.Pool { return (*bufpool.Pool)(p) }

// New returns an empty pool. Its default classes reach 64 MiB, and from 1 KiB
// up none is more than 25% larger than a size that it serves.
func New(opts ...Option) (*Pool, error) {
	defaults := bufpool.Defaults()
	c := config(defaults)
	c.Sizes = nil
	for _, opt := range opts {
		if err := opt(&c); err != nil {
			return nil, err
		}
	}
	if c.Sizes == nil {
		c.Sizes = defaults.Sizes
	}
	return (*Pool)(bufpool.New(bufpool.Config(c))), nil
}

// Nop returns a pool with no classes: Get allocates, and Put does nothing.
func Nop() *Pool { return (*Pool)(bufpool.New(bufpool.Config{})) }

// Get returns a buffer of length n, zeroed up to its capacity. The caller owns
// it until Put. Get panics if n is negative.
func (p *Pool) Get(n int) *[]byte { return p.inner().Get(n) }

// GetDirty is Get without the zeroing: the buffer's length and capacity may
// show what its last owner wrote.
func (p *Pool) GetDirty(n int) *[]byte { return p.inner().GetDirty(n) }

// Put gives the pool a buffer, which need not have come from Get. The caller
// must not use the pointer or the bytes, up to their capacity, again.
//
// The buffer joins the largest class that its capacity covers. It is left to
// the collector if the pool is full, or if it is nil, smaller than the smallest
// class or larger than the largest.
func (p *Pool) Put(buf *[]byte) { p.inner().Put(buf) }

// Stats is a snapshot of a pool. Its counts run from the pool's creation.
type Stats struct {
	// Classes has an entry for each class, smallest first.
	Classes []ClassStats
	// IdleBytes is the sum over Classes. It never exceeds MaxIdleBytes.
	IdleBytes    int
	MaxIdleBytes int
	// Unpooled counts the Gets that were larger than every class.
	Unpooled uint64
}

// ClassStats describes one size class. Each Get that rounds up to it is one
// hit, borrow or miss.
type ClassStats struct {
	Size      int    // the capacity of the buffers that it allocates
	Hits      uint64 // Gets served from this class
	Borrows   uint64 // Gets served from a larger class
	Misses    uint64 // Gets that allocated
	Drops     uint64 // Puts refused because the pool was full
	IdleBytes int    // the capacity of the buffers waiting in it
}

// Stats returns a consistent snapshot, for which it pauses the pool briefly.
func (p *Pool) Stats() Stats {
	idle.ReadLimit()
	classes := p.inner().ClassStats()
	stats := Stats{Classes: make([]ClassStats, len(classes)), Unpooled: p.inner().Unpooled()}
	for i, class := range classes {
		stats.Classes[i], stats.IdleBytes = ClassStats(class), stats.IdleBytes+class.IdleBytes
	}
	// A cap that has just been lowered takes effect at the next collection.
	stats.MaxIdleBytes = max(int(p.inner().Budget().Cap()), stats.IdleBytes)
	return stats
}
