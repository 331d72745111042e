package pool

import "github.com/rebuf/rebuf/internal/idle"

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
	stats := Stats{
		Classes:      make([]ClassStats, p.classes.count),
		MaxIdleBytes: int(p.currentCap()),
		Unpooled:     p.unpooled.Load(),
	}
	// Nothing else holds two of these locks, so taking all cannot deadlock.
	for i := range p.shards {
		p.shards[i].mu.Lock()
	}
	for i := range p.shards {
		s := &p.shards[i]
		for class := range s.bins {
			b, c := &s.bins[class], &stats.Classes[class]
			c.Size = p.classes.sizes[class]
			c.Hits += b.hits
			c.Borrows += b.borrows
			c.Misses += b.misses
			c.Drops += b.drops
			c.IdleBytes += b.idleBytes
			stats.IdleBytes += b.idleBytes
		}
		s.mu.Unlock()
	}
	// A cap that has just been lowered takes effect at the next collection.
	stats.MaxIdleBytes = max(stats.MaxIdleBytes, stats.IdleBytes)
	return stats
}
