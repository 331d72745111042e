package rebuftest

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/check"
)

// windDown is how long goroutines that outlast the test, such as cancelled
// handlers, have to release what they hold.
const windDown = 5 * time.Second

// A checker watches one test's Recycler.
type checker struct {
	t     testing.TB
	test  string
	traps bool // whether pages can be protected

	dismissed bool // guarded by the custody's lock

	mu       sync.Mutex // guards the rest; taken after the custody's lock
	finished bool       // once it is set, t must not be used
	debts    map[*debt]struct{}
	reported map[string]bool
}

var _ block.FullWatcher = (*checker)(nil)

// A debt is something that the program must release or close.
type debt struct {
	leak string // what it is called if the program does not
	made check.Stack
}

func newChecker(t testing.TB, traps bool) *checker {
	return &checker{t: t, test: t.Name(), traps: traps, debts: make(map[*debt]struct{}), reported: make(map[string]bool)}
}

func (c *checker) Allocate(n int) ([]byte, block.Watch) {
	r := newRegion(c, n)
	return r.data, r
}

func (c *checker) Wrap(data []byte) block.Watch { return newWrapWatch(c, data) }

func (c *checker) Scope() (closed func()) {
	d := c.owe("Scope was never closed")
	return func() { c.settle(d) }
}

func (c *checker) Loan() block.Claim { return newClaim(c, "Loan") }

func (c *checker) owe(leak string) *debt {
	d := &debt{leak, check.Here()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.finished {
		c.debts[d] = struct{}{}
	}
	return d
}

func (c *checker) settle(d *debt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.debts, d)
}

// fail fails the test, unless that is over or has had the same report.
func (c *checker) fail(report string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.finished && !c.reported[report] {
		c.reported[report] = true
		c.t.Error("rebuftest: " + report)
	}
}

// finish makes the last checks, and stops checking.
func (c *checker) finish() {
	c.t.Helper()
	leaks := c.awaitDebts()
	dismiss(c)
	var reports []string
	for d, count := range leaks {
		if count > 1 {
			d.leak += fmt.Sprintf(" (%d times)", count)
		}
		reports = append(reports, "a "+d.leak+check.Section("Made", d.made.String()))
	}
	slices.Sort(reports)
	for _, report := range reports {
		c.fail(report)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished, c.debts, c.reported = true, nil, nil
}

// awaitDebts counts, by origin, the debts that are not settled in time.
func (c *checker) awaitDebts() map[debt]int {
	deadline := time.Now().Add(windDown)
	for pause := time.Millisecond; ; pause = min(2*pause, windDown/20) {
		c.mu.Lock()
		open := slices.Collect(maps.Keys(c.debts))
		c.mu.Unlock()
		if len(open) == 0 || time.Now().After(deadline) {
			leaks := make(map[debt]int)
			for _, d := range open {
				leaks[*d]++
			}
			return leaks
		}
		// A Wrap's callback may do the releasing, and after a dead connection
		// that waits for the collector.
		runtime.GC()
		time.Sleep(pause)
	}
}
