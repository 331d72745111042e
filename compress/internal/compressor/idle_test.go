package compressor

import (
	"testing"
	"testing/synctest"
	"time"
)

func (l *idleList[State]) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries)
}

func TestIdleListIsCapped(t *testing.T) {
	var l idleList[int]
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
		var l idleList[int]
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
			time.Sleep(2 * sweepPeriod)
			synctest.Wait()
			if l.count() != 0 || l.bytes != 0 || l.timerSet {
				t.Fatalf("without traffic: %d states, %d bytes, timer set: %t", l.count(), l.bytes, l.timerSet)
			}
		}
	})
}
