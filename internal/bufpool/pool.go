// Package bufpool recycles byte slices by size class. Package pool is its public face, and
// describes its methods.
package bufpool

import (
	"fmt"
	"math/bits"
	"runtime"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/idle"
)

// A Pool is a set of idle buffers, sorted into size classes. It is safe for concurrent use.
type Pool struct {
	classes                   classTable
	maxIdle                   int64
	followsLimit, followsHeap bool // as in Config
	shards                    []shard

	// stocked has, for each class, a bit for each shard that may hold a buffer
	// of it. A bit changes only under its shard's lock. It is cleared when a
	// search finds the shard empty, so a steady Get and Put never write it.
	stocked []atomic.Uint64
	// creditors has a bit for each shard that may have credit, and changes as those do.
	creditors atomic.Uint64
	// affinity maps goroutines, by a hash of their stacks, to shards.
	affinity [1 << affinityBits]atomic.Uint32

	// reserved is the idle bytes plus the shards' credit: at most the cap.
	reserved *atomic.Int64
	// refusedBytes is what was dropped for lack of room since the last eviction.
	refusedBytes atomic.Int64
	// evictionDebt is how many rejected Puts to wait for before the next eviction.
	evictionDebt atomic.Int64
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
	p := &Pool{classes: newClassTable(c.Sizes), maxIdle: int64(c.MaxIdle), reserved: new(atomic.Int64)}
	p.followsLimit, p.followsHeap = c.FollowsLimit, c.FollowsHeap
	p.watch.Init((*holder)(p), c.FollowsLimit, p.reserved)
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

// Get returns a buffer of length n, zeroed up to its capacity. The caller owns
// it until Put. Get panics if n is negative.
func (p *Pool) Get(n int) *[]byte {
	buf, used := p.get(n)
	if used {
		clear((*buf)[:cap(*buf)])
	}
	return buf
}

// GetDirty is Get without the zeroing: the buffer's length and capacity may
// show what its last owner wrote.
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

// search looks in every shard for a buffer of the wanted class, and then of
// larger ones up to twice n. It records the outcome, a miss included.
func (p *Pool) search(home *shard, wanted, n int) *[]byte {
	for class := wanted; class < p.classes.count; class++ {
		if class > wanted && p.classes.sizes[class]-n > n {
			break
		}
		for candidates := p.stocked[class].Load(); candidates != 0; {
			// Starting from home keeps searchers out of each other's way.
			next := candidates &^ (home.bit - 1)
			if next == 0 {
				next = candidates
			}
			s := &p.shards[bits.TrailingZeros64(next)]
			candidates &^= s.bit
			if buf := p.takeFrom(s, class, wanted); buf != nil {
				return buf
			}
		}
		if buf := p.spares[class].Take(); buf != nil {
			home.mu.Lock()
			home.bins[wanted].countReuse(class == wanted)
			home.mu.Unlock()
			return buf
		}
	}
	p.missed(home, wanted)
	return nil
}

func (p *Pool) missed(home *shard, class int) {
	home.mu.Lock()
	home.bins[class].misses++
	gets := home.gets
	home.gets = 0
	home.mu.Unlock()
	p.noteMiss(gets)
}

func (p *Pool) takeFrom(s *shard, class, wanted int) *[]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	buf := p.pop(s, class)
	if buf == nil {
		p.stocked[class].And(^s.bit)
	} else {
		s.bins[wanted].countReuse(class == wanted)
	}
	return buf
}

// Put takes a buffer over. It joins the largest class that its capacity covers, if there is one.
func (p *Pool) Put(buf *[]byte) {
	if buf == nil || cap(*buf) == 0 {
		return
	}
	size := cap(*buf)
	class := p.classes.roundUp(size)
	if class == p.classes.count {
		return
	}
	if p.classes.sizes[class] > size {
		class--
		if class < 0 {
			return
		}
	}
	home := p.lockHome()
	if home.credit < int64(size) {
		extended := p.extendCredit(home, class, int64(size))
		if !extended {
			p.refuse(home, class, buf)
			return
		}
	}
	home.push(class, buf)
	if stocked := &p.stocked[class]; stocked.Load()&home.bit == 0 {
		stocked.Or(home.bit)
	}
	home.mu.Unlock()
	p.watch.Holding()
}

// refuse leaves buf to the collector, and unlocks home. If the heap or the memory limit is
// the cause, buf can be reused until the next collection, or the pool would make more
// garbage than a sync.Pool.
func (p *Pool) refuse(home *shard, class int, buf *[]byte) {
	room := p.roomFor(int64(cap(*buf)))
	if room == p.currentCap() {
		home.bins[class].drops++
	}
	home.mu.Unlock()
	if room < p.maxIdle {
		p.spares[class].Add(buf)
	}
}
