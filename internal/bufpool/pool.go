// Package bufpool recycles byte slices by size class. Package pool is its public face, and
// describes its methods.
package bufpool

import (
	"cmp"
	"fmt"
	"math/bits"
	"runtime"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/idle"
)

// A Pool is a set of idle buffers, sorted into size classes. It is safe for concurrent use.
type Pool struct {
	classes     classTable
	followsHeap bool // as in Config
	shards      []shard

	// stocked has, for each class, a bit for each shard that may hold a buffer
	// of it. A bit changes only under its shard's lock. It is cleared when a
	// search finds the shard empty, so a steady Get and Put never write it.
	stocked []atomic.Uint64
	// creditors has a bit for each shard that may have credit, and changes as those do.
	creditors atomic.Uint64
	// affinity maps goroutines, by a hash of their stacks, to shards.
	affinity [1 << affinityBits]atomic.Uint32

	// budget has reserved the idle bytes and the shards' credit.
	budget idle.Budget
	// refusedBytes is what was dropped for lack of room since the last eviction.
	refusedBytes atomic.Int64
	// spares has, for each class, the buffers that the heap or the memory limit left no room for.
	spares   []idle.Spares[[]byte]
	watch    idle.Watch
	unpooled atomic.Uint64
	shift    shiftWatch
}

// Config holds a Pool's settings.
type Config struct {
	Sizes   []int // of the classes; with none, the pool keeps nothing
	MaxIdle int
	// FollowsLimit means that the memory limit may lower the cap, and empty the pool.
	FollowsLimit bool
	// FollowsHeap means that only an amount in proportion to the heap in use outlasts a
	// collection. The collector doubles whatever does, so that bounds the peak memory of a
	// program that collects often.
	FollowsHeap bool
}

// Defaults returns the settings of a pool that was given no options.
func Defaults() Config {
	return Config{Sizes: defaultClasses(), MaxIdle: 256 << 20, FollowsLimit: true}
}

// New returns an empty pool.
func New(c Config) *Pool {
	idle.ReadLimit()
	p := &Pool{classes: newClassTable(c.Sizes), followsHeap: c.FollowsHeap}
	p.budget = idle.Budget{Max: int64(c.MaxIdle), FollowsLimit: c.FollowsLimit, CallIn: p.callInCredit, Reserved: new(atomic.Int64)}
	p.watch.Init(holder{p}, &p.budget)
	p.spares = make([]idle.Spares[[]byte], p.classes.count)
	p.stocked = make([]atomic.Uint64, p.classes.count)
	p.shift.demands = make([]demand, p.classes.count)
	p.shift.getsBeforeEviction.Store(firstGetsBeforeEviction)
	p.shards = make([]shard, min(2<<bits.Len(uint(runtime.GOMAXPROCS(0)-1)), maxShards))
	for i := range p.shards {
		p.shards[i].bit = 1 << i
		p.shards[i].bins = make([]bin, p.classes.count)
	}
	for i := range p.affinity {
		p.affinity[i].Store(uint32(i))
	}
	return p
}

// Unpooled counts the Gets that were larger than every class.
func (p *Pool) Unpooled() uint64 { return p.unpooled.Load() }

// Get returns a zeroed buffer, which the caller owns until Put.
func (p *Pool) Get(n int) *[]byte {
	buf, used := p.get(n)
	if used {
		clear((*buf)[:cap(*buf)])
	}
	return buf
}

// GetDirty is Get without the zeroing.
func (p *Pool) GetDirty(n int) *[]byte {
	buf, _ := p.get(n)
	return buf
}

func (p *Pool) get(n int) (buf *[]byte, used bool) {
	if n < 0 {
		panic(fmt.Sprintf("pool: negative size %d", n))
	}
	class := p.classes.roundUp(max(n, 1))
	if class == p.classes.count {
		p.unpooled.Add(1)
		return allocate(n, n), false
	}
	home := p.lockHome()
	home.gets++
	buf = p.pop(home, class)
	if buf != nil {
		home.bins[class].hits++
	}
	home.mu.Unlock()
	if buf == nil {
		buf = p.search(home, class, n)
		if buf == nil {
			return allocate(n, p.classes.sizes[class]), false
		}
	}
	*buf = (*buf)[:n]
	return buf, true
}

func allocate(length, capacity int) *[]byte {
	// Every Get writes the header, so it has a cache line to itself.
	header := new(struct {
		buf []byte
		_   [40]byte
	})
	header.buf = make([]byte, length, capacity)
	return &header.buf
}

// search looks for a buffer of the wanted class, and then of larger ones up to twice n. It counts
// the outcome, a miss included.
func (p *Pool) search(home *shard, wanted, n int) *[]byte {
	buf, class := p.takeAny(home, wanted), wanted
	for buf == nil && class+1 < p.classes.count && p.classes.sizes[class+1]-n <= n {
		class++
		buf = p.takeAny(home, class)
	}
	var gets uint64
	home.mu.Lock()
	switch b := &home.bins[wanted]; {
	case buf == nil:
		b.misses++
		gets, home.gets = home.gets, 0
	case class == wanted:
		b.hits++
	default:
		b.borrows++
	}
	home.mu.Unlock()
	if buf == nil {
		p.noteMiss(gets)
	}
	return buf
}

// takeAny returns a buffer of the given class from any shard, or else a spare, or nil.
func (p *Pool) takeAny(home *shard, class int) *[]byte {
	for candidates := p.stocked[class].Load(); candidates != 0; {
		// Starting from home keeps searchers out of each other's way.
		s := &p.shards[bits.TrailingZeros64(cmp.Or(candidates&^(home.bit-1), candidates))]
		candidates &^= s.bit
		s.mu.Lock()
		buf := p.pop(s, class)
		if buf == nil {
			p.stocked[class].And(^s.bit)
		}
		s.mu.Unlock()
		if buf != nil {
			return buf
		}
	}
	return p.spares[class].Take()
}

// Put takes a buffer over. It joins the largest class that its capacity covers, if there is one.
func (p *Pool) Put(buf *[]byte) {
	if buf == nil || cap(*buf) < p.classes.sizes[0] {
		return
	}
	class, size := p.classes.roundUp(cap(*buf)), int64(cap(*buf))
	if class == p.classes.count {
		return
	}
	if p.classes.sizes[class] > cap(*buf) {
		class--
	}
	home := p.lockHome()
	if home.credit >= size {
		home.credit -= size
	} else {
		home.mu.Unlock()
		if !p.reserve(home, class, buf) {
			return
		}
		home.mu.Lock()
	}
	home.bins[class].idle.Push(buf, size)
	if stocked := &p.stocked[class]; stocked.Load()&home.bit == 0 {
		stocked.Or(home.bit)
	}
	home.mu.Unlock()
	p.watch.Holding()
}
