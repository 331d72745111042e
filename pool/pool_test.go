package pool_test

import (
	"bytes"
	"math"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

func newPool(t testing.TB, opts ...pool.Option) *pool.Pool {
	t.Helper()
	p, err := pool.New(opts...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func totals(p *pool.Pool) (sum pool.ClassStats) {
	for _, c := range p.Stats().Classes {
		sum.Hits += c.Hits
		sum.Borrows += c.Borrows
		sum.Misses += c.Misses
		sum.Drops += c.Drops
		sum.IdleBytes += c.IdleBytes
	}
	return sum
}

// cycle takes count buffers at once and puts them back.
func cycle(p *pool.Pool, count, size int) {
	held := make([]*[]byte, count)
	for i := range held {
		held[i] = p.GetDirty(size)
	}
	for _, buf := range held {
		p.Put(buf)
	}
}

func TestOwnClassesInAnyOrder(t *testing.T) {
	var sizes []int
	for _, c := range newPool(t, pool.WithClasses(5000, 100, 5000, 1024), pool.WithPowersOfTwo(14, 10, 0)).Stats().Classes {
		sizes = append(sizes, c.Size)
	}
	if want := []int{1, 100, 1024, 5000, 16384}; !slices.Equal(sizes, want) {
		t.Errorf("classes = %v, want %v", sizes, want)
	}
}

func TestBadOptions(t *testing.T) {
	for want, opt := range map[string]pool.Option{
		"size 0 is not positive":  pool.WithClasses(8, 0),
		"size -1 is not positive": pool.WithClasses(-1),
		"7 is too large":          pool.WithClasses(math.MaxInt),
		"is too large":            pool.WithPowersOfTwo(bits.UintSize - 1),
		"2^200 is too large":      pool.WithPowersOfTwo(200),
		"exponent -1":             pool.WithPowersOfTwo(-1),
		"no classes":              pool.WithClasses(),
		"cap -1":                  pool.WithMaxIdle(-1),
	} {
		if _, err := pool.New(opt); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one that mentions %q", err, want)
		}
	}
	testutil.WantPanic(t, "negative size -1", func() { newPool(t).Get(-1) })
}

func TestGetClearsTheCapacityAndGetDirtyDoesNot(t *testing.T) {
	p := newPool(t)
	buf := p.Get(4096)
	copy(*buf, bytes.Repeat([]byte{1}, 4096))
	p.Put(buf)
	if dirty := p.GetDirty(4000); dirty != buf || len(*dirty) != 4000 || (*dirty)[0] != 1 {
		t.Fatal("GetDirty did not return the buffer as it was")
	}
	p.Put(buf)
	if clean := p.Get(3900); clean != buf || !bytes.Equal((*clean)[:cap(*clean)], make([]byte, 4096)) {
		t.Fatal("Get did not return the buffer, cleared")
	}
}

func TestForeignBuffers(t *testing.T) {
	p := newPool(t, pool.WithClasses(1000, 2000, 4000))
	p.Put(nil)
	p.Put(new([]byte))
	for _, size := range []int{999, 4001} {
		buf := make([]byte, size)
		p.Put(&buf)
	}
	if idle := p.Stats().IdleBytes; idle != 0 {
		t.Fatalf("kept %d bytes outside the classes", idle)
	}
	resliced := make([]byte, 4000)[1:2]
	p.Put(&resliced)
	if got := p.Get(4000); got == &resliced || len(*got) != 4000 {
		t.Error("a buffer served a class above its capacity")
	}
	if got := p.Get(2000); got != &resliced || len(*got) != 2000 {
		t.Error("the resliced buffer was not reused")
	}
}

func TestMissBorrowsUpToTwiceTheSize(t *testing.T) {
	p := newPool(t)
	large := p.Get(64 << 10)
	p.Put(large)
	if p.Get(32<<10-1) == large {
		t.Error("borrowed more than twice the size")
	}
	if p.Get(32<<10) != large {
		t.Error("did not borrow twice the size")
	}
	for _, c := range p.Stats().Classes {
		if want := (pool.ClassStats{Size: 32 << 10, Misses: 1, Borrows: 1}); c.Size == want.Size && c != want {
			t.Errorf("stats = %+v, want %+v", c, want)
		}
	}
}

func TestUnpooledSizes(t *testing.T) {
	for name, p := range map[string]*pool.Pool{"nop": pool.Nop(), "oversize": newPool(t, pool.WithClasses(64))} {
		buf := p.Get(65)
		p.Put(buf)
		if stats := p.Stats(); len(*buf) != 65 || stats.IdleBytes != 0 || stats.Unpooled != 1 {
			t.Errorf("%s: length %d, stats %+v", name, len(*buf), stats)
		}
		if empty := p.Get(0); len(*empty) != 0 {
			t.Errorf("%s: Get(0) has length %d", name, len(*empty))
		}
	}
}

func TestWarmPoolAllocatesNothing(t *testing.T) {
	p := newPool(t)
	if allocs := testing.AllocsPerRun(100, func() { p.Put(p.Get(33000)) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestIdleCapIsHardAndFullyUsable(t *testing.T) {
	p := newPool(t, pool.WithMaxIdle(10<<12))
	cycle(p, 10, 1<<12) // leaves this goroutine's shard all the credit
	var held []*[]byte
	for range 15 {
		held = append(held, p.Get(1<<12))
	}
	for _, buf := range held {
		var wg sync.WaitGroup
		wg.Go(func() { p.Put(buf) })
		wg.Wait()
	}
	if got := totals(p); got.IdleBytes != 10<<12 || got.Drops != 5 {
		t.Errorf("stats = %+v, want 10 buffers kept and 5 dropped", got)
	}
}

func TestDefaultCapFollowsTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	if got := newPool(t).Stats().MaxIdleBytes; got != 256<<20 {
		t.Errorf("cap = %d with no limit", got)
	}
	debug.SetMemoryLimit(400 << 20)
	if got := newPool(t).Stats().MaxIdleBytes; got != 50<<20 {
		t.Errorf("cap = %d under 400 MiB", got)
	}
}

func TestIdleBuffersSurviveCollectionsAndThenDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t)
		cycle(p, 10, 1<<16)
		for range 10 {
			time.Sleep(7 * time.Second)
			runtime.GC()
			cycle(p, 3, 1<<16)
		}
		if got := totals(p); got.Misses != 10 || got.IdleBytes != 3<<16 {
			t.Errorf("stats = %+v, want just the three buffers in use kept", got)
		}
		for range 2 { // the timer restarts after it has lapsed
			time.Sleep(20 * time.Second)
			synctest.Wait()
			if idle := p.Stats().IdleBytes; idle != 0 {
				t.Errorf("%d bytes idle after 20 seconds", idle)
			}
			cycle(p, 3, 1<<16)
		}
	})
}

func TestFullPoolFollowsAChangeOfSize(t *testing.T) {
	p := newPool(t, pool.WithMaxIdle(1<<20))
	cycle(p, 256, 4<<10)
	for range 10 {
		cycle(p, 12, 64<<10)
	}
	before := totals(p)
	cycle(p, 12, 64<<10)
	if misses := totals(p).Misses - before.Misses; misses != 0 {
		t.Errorf("%d misses while unused small buffers fill the pool", misses)
	}
}

// traffic makes about 600 Gets of one size, with ever more of them in use.
func traffic(p *pool.Pool, size int) {
	for count := range 35 {
		cycle(p, count+1, size)
	}
}

func TestGrowingPoolLetsGoOfDesertedSizes(t *testing.T) {
	const large, small, lender = 1 << 20, 4 << 10, 8 << 10
	p := newPool(t, pool.WithMaxIdle(4*large+lender+35*small))
	cycle(p, 4, large)
	cycle(p, 1, lender)
	traffic(p, small)
	if idle := p.Stats().IdleBytes; idle != lender+34*small {
		t.Errorf("%d bytes are idle, want just the buffers that can serve %d", idle, small)
	}
	if cycle(p, 4, large); totals(p).Drops != 0 {
		t.Error("the room of the buffers that went is still taken")
	}
}

func TestWarmPoolKeepsEverySize(t *testing.T) {
	p := newPool(t)
	cycle(p, 4, 1<<20)
	cycle(p, 35, 4<<10)
	before := p.Stats().IdleBytes
	for range 10 {
		traffic(p, 4<<10)
	}
	if idle := p.Stats().IdleBytes; idle != before {
		t.Errorf("idle bytes went from %d to %d without a miss", before, idle)
	}
}

func TestAlternatingSizesStopMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t)
		alternate := func() (misses uint64) {
			before := totals(p).Misses
			traffic(p, 64<<10)
			traffic(p, 1<<10)
			return totals(p).Misses - before
		}
		alternate()
		if regretted, settled := alternate(), alternate(); regretted == 0 || settled != 0 {
			t.Errorf("%d misses in the second round and %d in the third, want some and then none", regretted, settled)
		}
	})
}

func TestDroppedPoolIsCollected(t *testing.T) {
	p := newPool(t)
	buf := p.Get(1 << 20)
	first := weak.Make(&(*buf)[0])
	p.Put(buf)
	runtime.GC()
	if first.Value() != nil {
		t.Error("the timer keeps a dropped pool's memory")
	}
}

func TestConcurrentOwnersNeverShare(t *testing.T) {
	const maxIdle, owners, rounds = 256 << 10, 8, 2000
	p := newPool(t, pool.WithMaxIdle(maxIdle))
	var wg sync.WaitGroup
	for owner := range owners {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(uint64(owner), 0))
			var held [8]*[]byte
			for range rounds {
				slot := &held[random.IntN(len(held))]
				if buf := *slot; buf != nil && bytes.Count(*buf, []byte{byte(owner)}) != len(*buf) {
					t.Error("a held buffer changed")
				}
				p.Put(*slot)
				*slot = p.GetDirty(random.IntN(1 << random.IntN(17)))
				copy(**slot, bytes.Repeat([]byte{byte(owner)}, len(**slot)))
				if idle := p.Stats().IdleBytes; idle > maxIdle {
					t.Errorf("%d bytes idle", idle)
				}
			}
		})
	}
	wg.Wait()
	if got := totals(p); got.Hits+got.Borrows+got.Misses != owners*rounds {
		t.Errorf("stats = %+v, want %d Gets", got, owners*rounds)
	}
}
