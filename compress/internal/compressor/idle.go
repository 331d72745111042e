package compressor

import (
	"runtime"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/idle"
)

// maxIdleBytes caps one list of idle state, unless the memory limit sets a lower cap. It
// grows on large machines, where more messages are in progress at once.
var maxIdleBytes = int64(max(64, 4*runtime.GOMAXPROCS(0))) << 20

// newIdleList returns a list that holds state between messages.
func newIdleList[State any]() *idle.List[State] { return idle.NewList[State](new(budget)) }

type budget struct{ used atomic.Int64 }

func (b *budget) Reserve(bytes int64) idle.Verdict {
	used := b.used.Add(bytes)
	if used <= min(maxIdleBytes, idle.Cap()) {
		return idle.Keep
	}
	b.Release(bytes)
	if used <= maxIdleBytes {
		return idle.Spare
	}
	return idle.Drop
}

func (b *budget) Release(bytes int64) { b.used.Add(-bytes) }

func (*budget) FollowsLimit() bool { return true }

func (b *budget) Reserved() *atomic.Int64 { return &b.used }
