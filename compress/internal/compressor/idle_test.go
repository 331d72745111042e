package compressor

import (
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rebuf/rebuf/internal/idle"
	"github.com/rebuf/rebuf/internal/testutil"
)

func (l *idleList[State]) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries)
}

func TestIdleListIsCapped(t *testing.T) {
	l := newIdleList[int]()
	quarter := int(maxIdleBytes / 4)
	for round := range 2 {
		for state := range 10 {
			l.put(state, quarter)
		}
		for want := 3; want >= 0; want-- {
			if got, ok := l.take(); !ok || got != want {
				t.Fatalf("round %d: take = %d, %t, want %d", round, got, ok, want)
			}
		}
		if got, ok := l.take(); ok {
			t.Fatalf("round %d: state %d was kept over the cap", round, got)
		}
	}
}

func TestIdleListKeepsOnlyWhatIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newIdleList[int]()
		// The second round needs the timer to start again.
		for range 2 {
			for state := range 4 {
				l.put(state, int(maxIdleBytes/4))
			}
			for range 21 {
				time.Sleep(time.Second)
				state, _ := l.take()
				l.put(state, int(maxIdleBytes/4))
			}
			if got := l.count(); got != 1 {
				t.Fatalf("light traffic keeps %d states, want 1", got)
			}
			time.Sleep(2 * idle.SweepPeriod)
			synctest.Wait()
			if l.count() != 0 || l.Bytes() != 0 {
				t.Fatalf("without traffic: %d states, %d bytes", l.count(), l.Bytes())
			}
		}
	})
}

func TestIdleListGivesWayToTheMemoryLimit(t *testing.T) {
	testutil.Alone(t, func(t *testing.T) {
		debug.SetGCPercent(-1)
		l := newIdleList[int]()
		for state := range 4 {
			l.put(state, 10<<20)
		}
		debug.SetMemoryLimit(200 << 20)
		runtime.GC()
		testutil.Eventually(t, "the list yields", func() bool { return l.Bytes() == 0 })
		l.put(4, 30<<20) // over an eighth of the limit
		for want := 4; want >= 0; want-- {
			if got, ok := l.take(); !ok || got != want || l.Bytes() != 0 {
				t.Fatalf("take = %d, %t; want %d, as a spare until the next collection", got, ok, want)
			}
		}
	})
}
