package compressor

import (
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rebuf/rebuf/internal/idle"
	"github.com/rebuf/rebuf/internal/testutil"
)

// count returns how many states are in l, which it leaves as it was.
func count[State any](l *idle.List[State]) int {
	bytes := int(l.Bytes())
	var states []*State
	for state := l.Take(); state != nil; state = l.Take() {
		states = append(states, state)
	}
	for _, state := range slices.Backward(states) {
		l.Put(state, bytes/len(states))
	}
	return len(states)
}

func TestIdleListIsCapped(t *testing.T) {
	l := newIdleList[int]()
	quarter := int(maxIdleBytes / 4)
	for round := range 2 {
		for state := range 10 {
			l.Put(&state, quarter)
		}
		for want := 3; want >= 0; want-- {
			if got := l.Take(); got == nil || *got != want {
				t.Fatalf("round %d: took %v, want %d", round, got, want)
			}
		}
		if got := l.Take(); got != nil {
			t.Fatalf("round %d: state %d was kept over the cap", round, *got)
		}
	}
}

func TestIdleListKeepsOnlyWhatIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newIdleList[int]()
		// The second round needs the timer to start again.
		for range 2 {
			for state := range 4 {
				l.Put(&state, int(maxIdleBytes/4))
			}
			for range 21 {
				time.Sleep(time.Second)
				l.Put(l.Take(), int(maxIdleBytes/4))
			}
			if got := count(l); got != 1 {
				t.Fatalf("light traffic keeps %d states, want 1", got)
			}
			time.Sleep(2 * idle.SweepPeriod)
			synctest.Wait()
			if count(l) != 0 || l.Bytes() != 0 {
				t.Fatalf("without traffic: %d states, %d bytes", count(l), l.Bytes())
			}
		}
	})
}

func TestIdleListGivesWayToTheMemoryLimit(t *testing.T) {
	testutil.Alone(t, func(t *testing.T) {
		debug.SetGCPercent(-1)
		l := newIdleList[int]()
		for state := range 4 {
			l.Put(&state, 10<<20)
		}
		debug.SetMemoryLimit(200 << 20)
		runtime.GC()
		testutil.Eventually(t, "the list yields", func() bool { return l.Bytes() == 0 })
		large := 4
		l.Put(&large, 30<<20) // over an eighth of the limit
		for want := 4; want >= 0; want-- {
			if got := l.Take(); got == nil || *got != want || l.Bytes() != 0 {
				t.Fatalf("took %v, want %d, as a spare until the next collection", got, want)
			}
		}
	})
}
