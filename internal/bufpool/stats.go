package bufpool

// ClassStats has the fields of pool.ClassStats.
type ClassStats struct {
	Size                         int
	Hits, Borrows, Misses, Drops uint64
	IdleBytes                    int
}

func (c ClassStats) gets() uint64 { return c.Hits + c.Borrows + c.Misses }

// ClassStats returns a consistent snapshot, for which it pauses the pool briefly.
func (p *Pool) ClassStats() []ClassStats {
	classes := make([]ClassStats, p.classes.count)
	// Nothing else holds two of these locks, so taking all cannot deadlock.
	for i := range p.shards {
		p.shards[i].mu.Lock()
	}
	for i := range p.shards {
		s := &p.shards[i]
		for class := range s.bins {
			b, c := &s.bins[class], &classes[class]
			c.Size = p.classes.sizes[class]
			c.Hits += b.hits
			c.Borrows += b.borrows
			c.Misses += b.misses
			c.Drops += b.drops
			c.IdleBytes += int(b.idle.Bytes)
		}
		s.mu.Unlock()
	}
	return classes
}
