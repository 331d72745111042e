package scope

import (
	"context"
	"slices"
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
		own, expired, kept := c.requestIdentity == address.Identify(request), c.expired, c.requestWasKept
		c.held.mu.Unlock()
		if own && expired[0].start == 0 {
			return false
		}
		// A kept request has a fate to go by. A shallow copy has none, and its Loans may end at any time.
		if expired[0].start != 0 && (!own || !kept) && pointsInto(request, expired[:]) {
			return true
		}
	}
	return decideFate(request, claimed) == recycled
}

// A span is a range of addresses.
type span struct{ start, end uintptr }

// anyArena is the span that stands for the memory of all arenas.
var anyArena = span{1, 1}

func pointsInto(request any, spans []span) bool {
	return parts.Any(request, func(addr uintptr) bool {
		return slices.ContainsFunc(spans, func(s span) bool {
			return s.start <= addr && addr < s.end || s == anyArena && table.ArenaAt(addr) != nil
		})
	})
}

// expireRequest comes before End lets go of the request. The caller holds the lock.
func (c *Call) expireRequest() {
	if c.request == nil || !c.request.hasMemory() {
		return
	}
	l, noted := c.request.lot(), 0
	l.isRequest, c.requestWasKept = true, l.kept
	for data := range l.memory.Slices {
		c.expired[noted] = span{address.OfBytes(data), address.OfBytes(data) + uintptr(len(data))}
		if len(data) == 0 {
			c.expired[noted] = anyArena
		}
		noted++
		if noted == len(c.expired) { // a copy shares these as much as any others
			break
		}
	}
}

// A fate is whichever came first for a request.
type fate bool

const (
	claimed  fate = false // a Run that its Call cannot see has it
	recycled fate = true
)

type decision struct {
	request weak.Pointer[byte] // which tells it from a later one at the same address
	fate    fate
}

var (
	fates   address.Map[decision]
	pruning idle.Chore
)

// decideFate gives a request, which is a pointer, the proposed fate unless it has one. It returns its fate.
func decideFate(request any, proposed fate) fate {
	result := decision{weak.Make(address.Pointer(request)), proposed}
	fates.Edit(address.OfObject(request), func(earlier *decision) bool {
		if earlier.request != result.request {
			*earlier = result
		}
		result = *earlier
		return true
	})
	pruning.Schedule(pruneFates)
	return result.fate
}

// pruneFates forgets the requests that have been collected.
func pruneFates() {
	if fates.Prune(func(d decision) bool { return d.request.Value() == nil }) {
		pruning.Schedule(pruneFates)
	}
}

// ForgetRequest notes that a struct, which may have been an earlier call's request, holds a new one.
func ForgetRequest(request any) { fates.Remove(address.OfObject(request)) }
