package pool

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
	inner := p.inner().Stats()
	stats := Stats{
		Classes:   make([]ClassStats, len(inner.Classes)),
		IdleBytes: inner.IdleBytes, MaxIdleBytes: inner.MaxIdleBytes, Unpooled: inner.Unpooled,
	}
	for i, class := range inner.Classes {
		stats.Classes[i] = ClassStats(class)
	}
	return stats
}
