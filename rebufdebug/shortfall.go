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
	m, d := s.Methods[name], s.details[name]
	found := []string{} // so that JSON has no null for a list
	const matters = 20  // one in so many of the bytes or the calls
	for cause, bytes := range d.abandonedBy {
		if bytes > (m.RecycledBytes+m.AbandonedBytes)/matters {
			found = append(found, formatBytes(bytes)+" "+causeTexts[cause])
		}
	}
	if d.withoutScope > m.Calls/matters {
		found = append(found, formatCount(d.withoutScope)+" calls were made with no scope. A client needs NewScope.")
	}
	switch {
	case d.withOwnCancellation > m.Calls/matters:
		found = append(found, formatCount(d.withOwnCancellation)+" calls were made in a handler with a timeout or a cancellation "+
			"of their own, and so borrowed nothing. Call NewScope on that context.")
	case !lendsNothing(m):
	case d.wholeMessages:
		found = append(found, "Nothing has been lent. Its messages may have only strings and numbers, or be tiny."+neverLent)
	default:
		found = append(found, "Nothing has been lent. Its bytes fields may be under the payload threshold."+neverLent)
	}
	return found
}

const neverLent = " Nor is anything lent under another codec, or to the side of a streaming method that is not streamed."

func lendsNothing(m rebuf.MethodStats) bool {
	return m.Recycled > 0 && m.LiftedBytes+m.RecycledBytes+m.AbandonedBytes+m.ReferencedBytes == 0
}
