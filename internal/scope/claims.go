package scope

import "sync/atomic"

// A claim is the program's notice that it may keep any bytes that it has been lent so far.
// Holdings abandon their own memory at once. Loans and nested scopes, which they do not
// list, look for claims before they recycle.

// claims counts the claims on some holdings. It is an allocation of its own, so that a
// Loan can refer to it without keeping its whole call.
type claims struct {
	all atomic.Uint32
	// direct leaves out those that a nested scope passed up. They do not concern the other
	// nested scopes, which are other calls'.
	direct atomic.Uint32
	outer  *claims // of the scope around a nested one, up to its served call's
}

// claimCounts returns h's counts, which it makes at first need.
func (h *holdings) claimCounts() *claims {
	if h.claims.Load() == nil {
		h.claims.CompareAndSwap(nil, &claims{outer: h.outerClaims})
	}
	return h.claims.Load()
}

// sumDirect sums the direct claims on c, which may be nil, and on those around it.
func (c *claims) sumDirect() (sum uint32) {
	for ; c != nil; c = c.outer {
		sum += c.direct.Load()
	}
	return sum
}

// claim makes a claim on s and the scopes around it, and calls abandon for each under its lock.
func (s *Scope) claim(abandon func(*holdings)) {
	s.held.claimCounts().direct.Add(1)
	for ; s != nil; s = s.parent {
		s.held.claimCounts().all.Add(1)
		s.held.mu.Lock()
		abandon(s.held)
		s.held.mu.Unlock()
	}
}

// heedOuterClaims abandons h if a scope around it has been claimed since it began. The caller holds the lock.
func (h *holdings) heedOuterClaims() {
	if !h.abandoned && h.outerClaims.sumDirect() != h.claimsAtStart {
		h.abandon(Requested)
	}
}
