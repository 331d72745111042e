package rebufflight_test

import (
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/contest"
	"github.com/rebuf/rebuf/internal/testutil"
)

const batchBytes = 1 << 20

// A load is calls that each carry a number of batches, of four columns and batchBytes.
type load struct {
	route   route
	batches int
}

var loads = []load{{doGet, 32}, {doGet, 1}, {doPut, 32}, {doPut, 1}}

func (l load) String() string { return fmt.Sprintf("%s_%dx1MiB", l.route.name, l.batches) }

func (l load) content() []arrow.RecordBatch {
	const length = batchBytes / 4 / 8
	batch := batchOf(randomColumn(0, length), randomColumn(1, length), randomColumn(2, length), randomColumn(3, length))
	return series(l.batches, func(int) arrow.RecordBatch { return batch })
}

func (l load) startStock(t testing.TB) func() error {
	call, stop := l.route.open(t, peer{}, peer{}, sendStock(l.content()), readingStock(func(arrow.RecordBatch) {}))
	t.Cleanup(stop)
	return call
}

func (l load) startRecycled(t testing.TB) func() error {
	p := peer{recycler: rebuf.New(rebuf.WithScopes(methods...))}
	call, stop := l.route.open(t, p, p, sendRecycled(p.recycler, l.content()), discard)
	t.Cleanup(stop)
	return call
}

// garbage returns the bytes that the process allocates for each call, with the collector on. A pool
// grows whenever more batches are in flight than before, so it takes the least of three tries.
func (l load) garbage(t *testing.T, call func() error) int {
	try := func() int { return testutil.BytesPerRun(256/l.batches, func() { must(t, call()) }) }
	return min(try(), try(), try())
}

func TestAllocations(t *testing.T) {
	testutil.SkipAllocationTest(t)
	for _, load := range loads {
		t.Run(load.String(), func(t *testing.T) {
			stock, got := load.garbage(t, load.startStock(t)), load.garbage(t, load.startRecycled(t))
			t.Logf("bytes allocated for each call: %d stock, %d recycled", stock, got)
			if got > stock*3/100 {
				t.Errorf("allocated %d bytes for each call, want at most 3%% of stock's %d", got, stock)
			}
		})
	}
}

// An operation is one call, with both of its ends.
func BenchmarkFlight(b *testing.B) {
	const concurrency = 4
	for _, load := range loads {
		b.Run(load.String(), func(b *testing.B) {
			stock := func(b *testing.B) func() error { return load.startStock(b) }
			recycled := func(b *testing.B) func() error { return load.startRecycled(b) }
			contest.Run(b, concurrency,
				contest.Contender{Name: "stock", Start: stock},
				contest.Contender{Name: "rebufflight", Start: recycled},
			)
		})
	}
}
