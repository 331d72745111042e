package services

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rebuf/rebuf/internal/contest"
	"github.com/rebuf/rebuf/internal/testutil"
)

// A workload starts a service, and returns an operation and how many bytes that moves.
// The operation is safe for concurrent use.
type workload func(tb testing.TB, newSide setup) (operate func() error, moved int64)

// concurrency is how many operations a benchmark has in flight.
const concurrency = 2

// compare measures load under stock gRPC, and with an installed Recycler that scopes the methods.
func compare(b *testing.B, methods []string, load workload) {
	contest.Run(b, concurrency,
		contest.Contender{Name: "stock", Start: func(b *testing.B) func() error {
			operate, _ := load(b, stock)
			return operate
		}},
		contest.Contender{Name: "scoped", Start: func(b *testing.B) func() error {
			operate, _ := load(b, install(methods...))
			return operate
		}},
	)
}

// garbage returns the bytes that a process of its own allocates for each byte that load moves, with
// the collector on. A pool grows whenever more is in flight than before, so it takes the least of
// three tries.
func garbage(t *testing.T, name string, load workload, newSide func() setup) (perByte float64) {
	const label = "garbage for each byte:"
	t.Run(name, func(t *testing.T) {
		if !inChild(t) {
			_, figure, _ := strings.Cut(runChild(t), label)
			_, err := fmt.Sscan(figure, &perByte)
			must(t, err)
			return
		}
		operate, moved := load(t, newSide())
		try := func() int { return testutil.BytesPerRun(2, func() { must(t, operate()) }) }
		fmt.Println(label, float64(min(try(), try(), try()))/float64(moved))
	})
	return perByte
}

// A budget bounds the bytes allocated for each byte moved.
type budget struct {
	name   string
	load   workload
	atMost float64 // with scopes
	saving float64 // the least by which that is below stock
}

// checkBudgets measures stock gRPC, and an installed Recycler that scopes the methods.
func checkBudgets(t *testing.T, methods []string, budgets []budget) {
	testutil.SkipAllocationTest(t)
	for _, b := range budgets {
		t.Run(b.name, func(t *testing.T) {
			before := garbage(t, "stock", b.load, func() setup { return stock })
			after := garbage(t, "scoped", b.load, func() setup { return install(methods...) })
			if before == 0 || after == 0 {
				return // this is a child, which measures one side, or -run has left a side out
			}
			t.Logf("bytes allocated for each byte moved: %.3f stock, %.3f scoped", before, after)
			if after > b.atMost {
				t.Errorf("scoped allocates %.3f, want at most %.2f", after, b.atMost)
			}
			if before-after < b.saving {
				t.Errorf("scopes save %.3f, want at least %.2f", before-after, b.saving)
			}
		})
	}
}

// A rotation hands out versions of a file in turn, since both services skip the upload of
// a digest that they have. The versions are hashed in advance, so no operation pays for it.
type rotation chan file

func newRotation(f file, versions int) rotation {
	r := make(rotation, versions)
	for i := range versions {
		r <- newFile(f.name, f.data[:len(f.data)-i])
	}
	return r
}

// next calls use with the version that has been idle for longest.
func (r rotation) next(use func(file) error) error {
	f := <-r
	defer func() { r <- f }()
	return use(f)
}
