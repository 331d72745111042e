package rebufdebug

import (
	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/block"
)

// This file says why a scoped method recycles less than it might.

var causeTexts = [block.CauseCount]string{
	block.WithItsCall: "was lent to calls that were abandoned, or to receives that failed.",
	block.LastOfStream: "was in the last messages of streams, which stay valid for good. " +
		"To recycle those too, Keep each message and release its Loan.",
	block.ReadLater: "was sent where a retry or another codec could read it later.",
	block.Collected: "was collected before anything released it: a stream's latest message, " +
		"a scope that was not closed, or a Loan that was not released.",
}

// shortfalls returns a sentence for each reason that matters.
func (s *snapshot) shortfalls(name string) []string {
	m, d, traffic := s.Methods[name], s.details[name], s.Traffic[name]
	found := []string{} // so that JSON has no null for a list
	const matters = 20  // one in so many of the bytes or the calls
	for cause, bytes := range d.abandonedBy {
		if bytes > (m.RecycledBytes+m.AbandonedBytes)/matters {
			found = append(found, formatBytes(bytes)+" "+causeTexts[cause])
		}
	}
	if d.Called && traffic.Calls-traffic.Calls/matters > m.Calls {
		found = append(found, formatCount(traffic.Calls-m.Calls)+" calls were made with no scope. A client needs NewScope.")
	}
	if lendsNothing(m) {
		found = append(found, "Nothing has been lent. WithScopes lends only bytes fields from the payload threshold, "+
			"only rebuf's codec lends, and a stream that receives one message borrows nothing.")
	}
	return found
}

func lendsNothing(m rebuf.MethodStats) bool {
	return m.Recycled > 0 && m.LiftedBytes+m.RecycledBytes+m.AbandonedBytes+m.ReferencedBytes == 0
}
