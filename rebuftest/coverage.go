package rebuftest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/rebuf/rebuf/internal/linked"
	"github.com/rebuf/rebuf/internal/scope"
)

// A coverage knows how far each scoped method got towards being checked. A late use can be
// caught only once memory has been lent and has then expired.
type coverage struct {
	mu      sync.Mutex // guards the rest, and all that it leads to
	methods map[string]*methodCoverage
	// sawBuffers means that memory which no call held has ended. Any method may have sent it.
	sawBuffers bool
}

type methodCoverage struct {
	counts []*scope.Method // one for each Recycler that scopes it
	// borrowed and expired also cover held Buffers, which counts leave out.
	borrowed, expired bool
}

func (c *coverage) add(scoped map[string]*scope.Method) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.methods == nil {
		c.methods = make(map[string]*methodCoverage)
	}
	for name, counts := range scoped {
		if c.methods[name] == nil {
			c.methods[name] = new(methodCoverage)
		}
		c.methods[name].counts = append(c.methods[name].counts, counts)
	}
}

// noteEnd records the end of memory that a call of method held. The method may be "".
func (c *coverage) noteEnd(method string, expired bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sawBuffers = c.sawBuffers || method == ""
	if m := c.methods[method]; m != nil {
		m.borrowed, m.expired = true, m.expired || expired
	}
}

// gaps describes each method that went unchecked. It also reports whether one of them still
// has memory on loan, as a call does for a moment after its client has the reply.
func (c *coverage) gaps() (gaps []string, pending bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.methods)) {
		m := c.methods[name]
		if gap := m.gap(name, c.sawBuffers); gap != "" {
			gaps = append(gaps, gap)
			pending = pending || m.sum(callsInFlight) > 0 || m.sum(bytesOnLoan) > 0
		}
	}
	return gaps, pending
}

// gap says what was not checked of the method, and what to do. It returns "" if all is well.
func (m *methodCoverage) gap(name string, sawBuffers bool) string {
	sentFrozen := !m.hasBorrowed() && m.sum(bytesSentFrozen) > 0
	checked := m.expired || sentFrozen
	switch {
	case checked && m.receivedBytesFields() && m.sum(bytesReceived) == 0:
		return fmt.Sprintf("no received message was checked for %s: their bytes fields borrowed nothing. %s",
			name, cureForSmallData)
	case checked:
		return ""
	case sawBuffers && m.sum(bytesSentCopied) > 0:
		return fmt.Sprintf("nothing but Buffers was checked for %s, if it sends any: %s", name, m.explain(name))
	}
	return fmt.Sprintf("nothing was checked for %s: %s", name, m.explain(name))
}

func (m *methodCoverage) hasBorrowed() bool { return m.borrowed || m.sum(bytesReceived) > 0 }

func (m *methodCoverage) receivedBytesFields() bool {
	return slices.ContainsFunc(m.counts, func(counts *scope.Method) bool { return counts.ReceivedBytesFields.Load() })
}

func (m *methodCoverage) sum(count func(*scope.Method) int64) (sum int64) {
	for _, counts := range m.counts {
		sum += count(counts)
	}
	return sum
}

func (m *methodCoverage) had(outcomes ...scope.Outcome) bool {
	return m.sum(func(counts *scope.Method) (sum int64) {
		for _, outcome := range outcomes {
			sum += int64(counts.Count(outcome))
		}
		return sum
	}) > 0
}

func calls(m *scope.Method) int64           { return m.Calls.Load() }
func bytesReceived(m *scope.Method) int64   { return m.Lifted.Load() }
func bytesSentFrozen(m *scope.Method) int64 { return m.Shared.Load() }
func bytesSentCopied(m *scope.Method) int64 { return m.Copied.Load() }

func callsInFlight(m *scope.Method) int64 {
	inFlight := calls(m)
	for outcome := range len(m.Outcomes) {
		inFlight -= m.Outcomes[outcome].Load()
	}
	return inFlight
}

func bytesOnLoan(m *scope.Method) int64 {
	return m.Lifted.Load() - m.RecycledBytes.Load() - m.AbandonedBytes()
}

const (
	cureForNoExpiry  = "A stream's last message never does, so send at least two that borrow, and let the call finish."
	cureForSmallData = "Send bytes fields of a real size, or add rebuf.WithPayloadThreshold(1)."
)

// explain says why nothing of the method's has expired, and what to do.
func (m *methodCoverage) explain(name string) string {
	switch {
	case m.sum(calls) == 0:
		return "it had no call. " + cureForNoCall(name)
	case m.hasBorrowed():
		return "no loan expired. " + cmp.Or(m.cureForAbandoning(), cureForNoExpiry)
	case m.had(scope.Recycled):
		return "it borrowed nothing. " + m.cureForNoLoan()
	}
	return "it borrowed nothing. " + cmp.Or(m.cureForAbandoning(), m.cureForNoLoan())
}

func (m *methodCoverage) cureForNoLoan() string {
	const singles = " A stream on which only one message can arrive never borrows."
	if slices.ContainsFunc(m.counts, func(counts *scope.Method) bool { return counts.WholeMessages }) {
		return "Send sub-messages, lists or bytes fields. If it receives none, use no scope." + singles
	}
	return cureForSmallData + " If it receives none, use rebuf.WithMessageScopes, or no scope." + singles
}

func cureForNoCall(name string) string {
	if meant := linked.Correction(name); meant != "" {
		return "Did you mean " + meant + "?"
	}
	return "Call it on a server that has the Recycler's ServerOptions, " +
		"or on a client that has its DialOptions, with a context from NewScope."
}

// cureForAbandoning returns "" if no call has left its memory to the collector.
func (m *methodCoverage) cureForAbandoning() string {
	switch {
	case m.had(scope.Disabled):
		return "Recycling was off: see REBUF_DISABLE, Disable and grpc.EnableTracing."
	case m.had(scope.OtherCodec):
		return "Another codec had its messages, or an interceptor replaced its response: give rebuf's options last."
	case m.had(scope.UnscopedHandler):
		return "It was called from a handler that has no scope: scope that method too."
	case m.had(scope.Requested, scope.Overflowed):
		return "Its scope was abandoned, by Abandon, by Keep of an unknown message, or by growing too large: " +
			"add a call where it is not."
	case m.had(scope.Failed, scope.Canceled):
		return "Its calls failed or were cancelled, and those recycle nothing: add one that succeeds."
	}
	return ""
}
