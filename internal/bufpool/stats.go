package bufpool

import "github.com/rebuf/rebuf/internal/idle"

// Stats has the fields of pool.Stats, which describes them.
type Stats struct {
	Classes                 []ClassStats
	IdleBytes, MaxIdleBytes int
	Unpooled                uint64
}

// ClassStats has the fields of pool.ClassStats.
type ClassStats struct {
	Size                         int
	Hits, Borrows, Misses, Drops uint64
	IdleBytes                    int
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
