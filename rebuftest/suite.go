package rebuftest

import (
	"flag"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/core"
)

// Main runs a whole suite under the checker, with no change to its tests or to the code
// that they test. It returns the exit code:
//
//	func TestMain(m *testing.M) { os.Exit(rebuftest.Main(m.Run)) }
//
// Until run returns, each Recycler from rebuf.New is checked as one from [New] is, and gets
// opts after its own. So a fixture that tests share must be set up inside run. A Recycler
// that is older, such as a package's variable, is not checked, and Main says so.
//
// Reports go to standard error. The search for leaks, and for methods of which nothing was
// checked, comes once, at the end. [Strict] is ignored when flags select only some tests.
func Main(run func() int, opts ...rebuf.Option) int {
	suite := new(suiteReporter)
	c := newChecker(suite, "TestMain", startTraps(suite))
	c.strict = isStrict(opts)
	missedOne := core.HasScopedUnchecked()

	var made atomic.Bool
	restore := core.Override(func(s *core.Settings) {
		made.Store(true)
		if _, checked := s.Watcher.(*checker); checked { // by a test's own New
			return
		}
		for _, opt := range opts {
			opt(s)
		}
		c.watch(s)
	})
	defer restore()
	code := run()

	c.strict = c.strict && !runsSomeTests()
	if missedOne {
		c.reportGap("a Recycler with scopes was made before Main, and was not checked. Make it in Main's function.")
	} else if !made.Load() {
		c.reportGap("nothing was checked: no Recycler was made while the suite ran.")
	}
	c.finish()
	if code == 0 && suite.failed.Load() {
		fmt.Fprintln(os.Stderr, "FAIL: rebuftest; its reports are above")
		return 1
	}
	return code
}

// runsSomeTests reports whether the command line leaves tests out, and with them their calls.
func runsSomeTests() bool {
	for _, name := range []string{"test.run", "test.skip", "test.list"} {
		if f := flag.Lookup(name); f != nil && f.Value.String() != "" {
			return true
		}
	}
	return false
}

// A suiteReporter stands in for a testing.T where there is none.
type suiteReporter struct{ failed atomic.Bool }

func (*suiteReporter) Helper()         {}
func (*suiteReporter) Log(args ...any) { fmt.Fprintln(os.Stderr, args...) }

func (s *suiteReporter) Error(args ...any) {
	s.failed.Store(true)
	s.Log(args...)
}
