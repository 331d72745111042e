package pool

import (
	"math"
	"time"
	"weak"
)

// sweepPeriod is the time between sweeps. A buffer goes at the first sweep that
// finds it unused for a whole period, so within two.
const sweepPeriod = 10 * time.Second

// extendCredit tries to give home, which is locked, credit for size more bytes
// of the given class. It may unlock home meanwhile.
func (p *Pool) extendCredit(home *shard, class int, size int64) bool {
	if size > p.maxIdle {
		return false
	}
	if !p.reserve(size - home.credit) {
		home.mu.Unlock()
		p.makeRoom(class, size)
		home.mu.Lock()
		if home.credit >= size {
			return true
		}
		if !p.reserve(size - home.credit) {
			p.refused.Add(size)
			return false
		}
	}
	home.credit = size
	p.setTimer()
	return true
}

func (p *Pool) reserve(bytes int64) bool {
	for {
		reserved := p.reserved.Load()
		if bytes > p.maxIdle-reserved {
			return false
		}
		if p.reserved.CompareAndSwap(reserved, reserved+bytes) {
			return true
		}
	}
}

// makeRoom calls in the shards' credit. When a full pool keeps refusing
// buffers, it also evicts unused ones of other classes, so that a change in
// traffic need not wait for the timer.
func (p *Pool) makeRoom(class int, size int64) {
	if refused := p.refused.Load(); refused >= p.maxIdle/16 && p.refused.CompareAndSwap(refused, 0) {
		p.sweep(class, refused+size)
		return
	}
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		p.returnCredit(s)
		s.mu.Unlock()
		if size <= p.maxIdle-p.reserved.Load() {
			return
		}
	}
}

func (p *Pool) returnCredit(s *shard) {
	if s.credit > 0 {
		p.reserved.Add(-s.credit)
		s.credit = 0
	}
}

// sweep frees about limit bytes of the buffers that have gone unused since the
// last sweep, in every class but spared.
func (p *Pool) sweep(spared int, limit int64) {
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		for class := range s.bins {
			if class != spared {
				freed := s.bins[class].discardUntouched(limit)
				s.credit += freed
				limit -= freed
			}
		}
		p.returnCredit(s)
		s.mu.Unlock()
	}
}

// setTimer schedules a sweep unless one is due. The timer holds the pool
// weakly and lapses once the pool is empty, so a dropped pool leaves nothing.
func (p *Pool) setTimer() {
	if p.timerSet.Load() || !p.timerSet.CompareAndSwap(false, true) {
		return
	}
	self := weak.Make(p)
	time.AfterFunc(sweepPeriod, func() {
		if p := self.Value(); p != nil {
			p.sweep(-1, math.MaxInt64)
			p.timerSet.Store(false)
			if p.reserved.Load() > 0 {
				p.setTimer()
			}
		}
	})
}
