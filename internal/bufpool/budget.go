package bufpool

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/idle"
)

// Budget returns p's cap, for other idle memory to count against.
func (p *Pool) Budget() idle.Budget { return (*budget)(p) }

// A budget is a Pool's cap, for idle memory that is not in buffers.
type budget Pool

func (b *budget) Reserve(bytes int64) idle.Verdict {
	p := (*Pool)(b)
	room := p.currentCap()
	if p.reserve(bytes, room) {
		return idle.Keep
	}
	p.makeRoom(noClass, bytes, room)
	switch {
	case p.reserve(bytes, room):
		return idle.Keep
	case room < p.maxIdle:
		return idle.Spare
	}
	p.refusedBytes.Add(bytes)
	return idle.Drop
}

func (b *budget) Release(bytes int64) { b.reserved.Add(-bytes) }

func (b *budget) FollowsLimit() bool { return b.followsLimit }

func (b *budget) Reserved() *atomic.Int64 { return b.reserved }
