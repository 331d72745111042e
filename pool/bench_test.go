package pool_test

import (
	"runtime"
	"sync"
	"testing"

	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/pool"
)

var _ mem.BufferPool = (*pool.Pool)(nil)

func BenchmarkZeroed(b *testing.B) {
	run := func(p mem.BufferPool) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				p.Put(p.Get(33000))
			}
		}
	}
	b.Run("pool", run(newPool(b)))
	b.Run("grpc-default", run(mem.DefaultBufferPool()))
}

func BenchmarkDirty(b *testing.B) {
	p := newPool(b)
	bare := sync.Pool{New: func() any { return new([]byte) }}
	b.Run("alone/pool", func(b *testing.B) {
		for b.Loop() {
			p.Put(p.GetDirty(33000))
		}
	})
	b.Run("alone/sync.Pool", func(b *testing.B) {
		for b.Loop() {
			bare.Put(bare.Get().(*[]byte))
		}
	})
	// Exact statistics and a hard cap need a lock in Get and in Put, where sync.Pool
	// pins itself to a core, which only the runtime can do.
	b.Run("alone/locks-only", func(b *testing.B) {
		var mu sync.Mutex
		for b.Loop() {
			for range 2 {
				if mu.TryLock() {
					mu.Unlock()
				}
			}
		}
	})
	b.Run("parallel/pool", func(b *testing.B) {
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				p.Put(p.GetDirty(33000))
			}
		})
	})
	b.Run("parallel/sync.Pool", func(b *testing.B) {
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				bare.Put(bare.Get().(*[]byte))
			}
		})
	})
}

func BenchmarkBadCases(b *testing.B) {
	b.Run("starved", func(b *testing.B) {
		p := newPool(b)
		for b.Loop() {
			p.GetDirty(1024)
		}
	})
	b.Run("overflowing", func(b *testing.B) {
		p := newPool(b, pool.WithMaxIdle(32<<10))
		for b.Loop() {
			cycle(p, 64, 1024)
		}
	})
	b.Run("collected", func(b *testing.B) {
		p := newPool(b)
		b.ReportAllocs()
		for b.Loop() {
			cycle(p, 16, 1<<20)
			runtime.GC()
		}
	})
}
