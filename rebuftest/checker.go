package rebuftest

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/check"
	"github.com/rebuf/rebuf/internal/core"
)

// windDown is how long goroutines that outlast the test, such as cancelled
// handlers, have to release what they hold.
const windDown = 5 * time.Second

// logWindDown is how long calls have to end, if all that depends on it is a line in the log.
const logWindDown = 100 * time.Millisecond

// A reporter is what a checker needs of a testing.TB.
type reporter interface {
	Helper()
	Log(args ...any)
	Error(args ...any)
}

// A checker watches one test's Recycler, or all those of a suite.
type checker struct {
	t      reporter
	test   string
	traps  bool // whether pages can be protected
	strict bool // whether a gap in the coverage is a failure

	coverage coverage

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

func newChecker(t reporter, test string, traps bool) *checker {
	return &checker{t: t, test: test, traps: traps, debts: make(map[*debt]struct{}), reported: make(map[string]bool)}
}

// watch has c check the Recycler that s is for.
func (c *checker) watch(s *core.Settings) { s.Watcher, s.Follow = c, c.coverage.add }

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
	gaps := c.awaitCoverage()
	dismiss(c)
	for _, gap := range gaps {
		c.reportGap(gap)
	}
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

// reportGap says that something went unchecked.
func (c *checker) reportGap(gap string) {
	c.t.Helper()
	if c.strict {
		c.fail(gap)
	} else {
		c.t.Log("rebuftest: " + gap)
	}
}

// awaitCoverage returns the gaps that the calls in flight do not close in time.
func (c *checker) awaitCoverage() []string {
	deadline := time.Now().Add(logWindDown)
	if c.strict {
		deadline = time.Now().Add(windDown)
	}
	for ; ; time.Sleep(time.Millisecond) {
		gaps, pending := c.coverage.gaps()
		if !pending || time.Now().After(deadline) {
			return gaps
		}
	}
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
