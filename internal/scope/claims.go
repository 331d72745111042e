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
}

// claimCounts returns h's counts, which it makes at first need.
func (h *holdings) claimCounts() *claims {
	if h.claims.Load() == nil {
		h.claims.CompareAndSwap(nil, new(claims))
	}
	return h.claims.Load()
}

// claim makes a claim on s and the scopes around it.
func (s *Scope) claim() {
	s.held.claimCounts().direct.Add(1)
	for ; s != nil; s = s.parent {
		s.held.claimCounts().all.Add(1)
	}
}

// outerScopes yields the scopes around s, up to its served call's.
func (s *Scope) outerScopes(yield func(*Scope) bool) {
	for s.closable() && s.parent != nil && yield(s.parent) {
		s = s.parent
	}
}

// outerClaims sums the direct claims on s's outer scopes.
func (s *Scope) outerClaims() (sum uint32) {
	for outer := range s.outerScopes {
		if counts := outer.held.claims.Load(); counts != nil {
			sum += counts.direct.Load()
		}
	}
	return sum
}

// heedOuterClaims abandons s if a scope around it has been claimed since s began. The
// caller holds s's lock.
func (s *Scope) heedOuterClaims() {
	if !s.held.abandoned && s.outerClaims() != s.claimsAtStart {
		s.held.abandon(Requested)
	}
}

// A claimWatch notices later claims on what one scope has lent. The zero one notices none.
type claimWatch struct {
	counters []*atomic.Uint32
	sum      uint32
}

func (s *Scope) watchClaims() claimWatch {
	own := &s.held.claimCounts().all
	w := claimWatch{[]*atomic.Uint32{own}, own.Load() + s.claimsAtStart}
	for outer := range s.outerScopes {
		w.counters = append(w.counters, &outer.held.claimCounts().direct)
	}
	return w
}

func (w claimWatch) claimed() bool {
	var sum uint32
	for _, counter := range w.counters {
		sum += counter.Load()
	}
	return sum != w.sum
}
