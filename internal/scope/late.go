package scope

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/idle"
	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/table"
)

// An interceptor that hedges or mirrors a call may start a Run after the call has ended, and with a
// context that does not lead to it. The request is then the only link between the two, so this file
// remembers the fate of each one, for as long as the program has it.

// RequestExpired comes before a unary handler runs, and after Enter. It reports whether what the
// request borrowed has been recycled. If not, it never will be while the handler runs.
func RequestExpired(ctx context.Context, request any) bool {
	if c := CallOf(ctx); c != nil {
		c.held.mu.Lock()
		own, expired, kept := c.requestAddress == address.OfObject(request), c.expired, c.keptRequest != nil
		c.held.mu.Unlock()
		if own && expired == nil {
			return false
		}
		// A kept request has a fate to go by. A shallow copy has none, and its Loans may end at any time.
		if expired != nil && (!own || !kept) && pointsInto(request, expired) {
			return true
		}
	}
	return decideFate(request, claimed) == recycled
}

// A span is a range of addresses. An empty one stands for any arena.
type span struct{ start, end uintptr }

func pointsInto(request any, spans []span) (found bool) {
	parts.Each(request, false, func(addr uintptr, _ int) {
		found = found || slices.ContainsFunc(spans, func(s span) bool {
			return s.start <= addr && addr < s.end || s.start == s.end && table.InArena(addr)
		})
	})
	return found
}

// ForgetRequest notes that a struct, which may have been an earlier call's request, holds a new one.
func ForgetRequest(request any) {
	s := fatesOf(request)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byRequest) > 0 {
		delete(s.byRequest, address.Weak(request))
	}
}

// expireRequest comes before End recycles. The caller holds the lock.
func (c *Call) expireRequest() {
	if c.request == nil {
		return
	}
	held := c.request.contents()
	if held == nil || held.memory.Empty() {
		return
	}
	isLast := c.keptRequest == nil || c.keptRequest.letGo()
	if isLast && decideFate(held.message, recycled) == claimed {
		c.fail(Requested)
		return
	}
	c.expired = c.inlineExpired[:0]
	for data := range held.memory.Slices {
		c.expired = append(c.expired, span{address.OfBytes(data), address.OfBytes(data) + uintptr(len(data))})
		if len(c.expired) == len(c.inlineExpired) { // a copy shares these as much as any others
			break
		}
	}
}

// A keptRequest is shared by a Call and its request's Loans. The last of them to end decides the fate.
type keptRequest struct{ loans atomic.Int32 }

// letGo ends the Call's part or a Loan's, and reports whether that was the last.
func (k *keptRequest) letGo() bool { return k.loans.Add(-1) < 0 }

// lendRequest notes that loan has the request. The caller holds the lock.
func (c *Call) lendRequest(request any, loan *Loan) {
	if c.keptRequest == nil {
		c.keptRequest = new(keptRequest)
	}
	c.keptRequest.loans.Add(1)
	loan.request, loan.keptRequest = request, c.keptRequest
}

// A fate is whichever came first for a request.
type fate bool

const (
	claimed  fate = false // a Run that its Call cannot see has it
	recycled fate = true
)

const fateBits = 4

var fates [1 << fateBits]fateShard

type fateShard struct {
	mu        sync.Mutex // guards the rest
	byRequest map[weak.Pointer[byte]]fate
	due       bool // whether prune is scheduled
	_         [40]byte
}

func fatesOf(request any) *fateShard {
	return &fates[address.Spread(address.OfObject(request), fateBits)]
}

// decideFate gives a request, which is a pointer, the proposed fate unless it has one. It returns its fate.
func decideFate(request any, proposed fate) fate {
	s, key := fatesOf(request), address.Weak(request)
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier, found := s.byRequest[key]; found {
		return earlier
	}
	if !s.due {
		s.byRequest, s.due = make(map[weak.Pointer[byte]]fate), true
		idle.AfterCollection(s.prune)
	}
	s.byRequest[key] = proposed
	return proposed
}

// prune forgets the requests that have been collected.
func (s *fateShard) prune() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.byRequest, func(key weak.Pointer[byte], _ fate) bool { return key.Value() == nil })
	s.due = len(s.byRequest) > 0
	if s.due {
		idle.AfterCollection(s.prune)
	} else {
		s.byRequest = nil
	}
}
