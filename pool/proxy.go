package pool

import (
	"fmt"
	"sync"
)

// ProxyBuffers is a Pool's buffers of one size, in the shape of
// httputil.BufferPool. Get one from [Pool.ProxyBuffers]. It is safe for concurrent
// use, and allocates nothing once the pool is warm.
type ProxyBuffers struct {
	pool *Pool
	size int
}

// spareHeaders holds the *[]byte of the buffers that are out as plain slices, so
// that Put need not allocate one. Each points to nil.
var spareHeaders = sync.Pool{New: func() any { return new([]byte) }}

// ProxyBuffers returns a BufferPool for an httputil.ReverseProxy, which on its own
// allocates 32 KiB for each response. It panics if size is not positive.
func (p *Pool) ProxyBuffers(size int) *ProxyBuffers {
	if size <= 0 {
		panic(fmt.Sprintf("pool: proxy buffer size %d is not positive", size))
	}
	return &ProxyBuffers{pool: p, size: size}
}

// Get returns a buffer, zeroed up to its capacity. The caller owns it until Put.
func (b *ProxyBuffers) Get() []byte {
	header := b.pool.Get(b.size)
	buf := *header
	*header = nil
	spareHeaders.Put(header)
	return buf
}

// Put is [Pool.Put]: the caller must not use buf, up to its capacity, again.
func (b *ProxyBuffers) Put(buf []byte) {
	header := spareHeaders.Get().(*[]byte)
	*header = buf
	b.pool.Put(header)
}
