package grpcadapter

import (
	"context"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/stats"

	"github.com/rebuf/rebuf/internal/core"
)

// A surveyor is the stats handler that counts calls for a survey. Unlike an interceptor or a codec,
// it is told each message's method and size together, under any codec.
type surveyor struct {
	connIgnorer
	surveyKey
}

// surveyKey finds the surveyedCall of one Recycler, on one side.
type surveyKey struct {
	recycler *core.Recycler
	served   bool
}

// A surveyedCall is the context of one served call, or of one attempt of a client's.
type surveyedCall struct {
	context.Context
	// owner counts the call. It is one of several surveyors if the options were given twice.
	owner *surveyor
	name  string
	// repeats is how many more times the owner is among the stats handlers, and so hears each event.
	repeats        uint32
	received, sent atomic.Uint32 // events
	// These are set by the Begin event. Paused means that the kill switch had everything off.
	begun, unary, paused bool
	// replays means that gRPC is retrying a stream. It then shows messages that were sent long ago,
	// which the program may be writing to, so only their sizes are counted.
	replays bool

	countOnce sync.Once
	counts    core.SurveyedCall
}

func (c *surveyedCall) Value(key any) any {
	if wanted, ok := key.(*surveyKey); ok && *wanted == c.owner.surveyKey {
		return c
	}
	return c.Context.Value(key)
}

// surveyedCallOf takes a pointer, since the key itself would be an allocation for each search.
func surveyedCallOf(ctx context.Context, key *surveyKey) *surveyedCall {
	call, _ := ctx.Value(key).(*surveyedCall)
	return call
}

// count begins to count the call, once. Vouched means that its name cannot be a peer's invention.
func (c *surveyedCall) count(vouched bool) *core.SurveyedCall {
	c.countOnce.Do(func() {
		r := c.owner.recycler
		r.BeginSurvey(&c.counts, r.Survey.Method(c.name, vouched), c.unary, c.owner.served)
	})
	return &c.counts
}

// isNew counts an event, and reports false if it is a repeat.
func (c *surveyedCall) isNew(events *atomic.Uint32) bool {
	return c.repeats == 0 || events.Add(1)%(c.repeats+1) == 1
}

// triedKey leads to an *atomic.Bool, which the first attempt of a client's stream sets.
type triedKey struct{ recycler *core.Recycler }

// beginSurvey counts a served stream, whose name the Begin event could not vouch for.
func beginSurvey(ctx context.Context, r *core.Recycler, vouched bool) {
	if call := surveyedCallOf(ctx, &surveyKey{r, true}); call != nil && !call.paused {
		call.count(vouched)
	}
}

func (s *surveyor) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	if outer := surveyedCallOf(ctx, &s.surveyKey); outer != nil && !outer.begun {
		if outer.owner == s {
			outer.repeats++
		}
		return ctx
	}
	return &surveyedCall{Context: ctx, owner: s, name: info.FullMethodName}
}

func (s *surveyor) HandleRPC(ctx context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.Begin:
		if call := s.ownCall(ctx); call != nil && !call.begun {
			s.begin(call, event)
		}
	case *stats.InPayload:
		if call := s.ownCall(ctx); call != nil && call.isNew(&call.received) {
			call.count(false).Received(event.Payload, event.Length, true)
		}
	case *stats.OutPayload:
		if call := s.ownCall(ctx); call != nil && call.isNew(&call.sent) {
			message := event.Payload
			if call.replays {
				message = nil
			}
			call.count(false).Sent(message, event.Length)
		}
	case *stats.End:
		if call := s.ownCall(ctx); call != nil {
			call.count(false).End(event.Error == nil)
		}
	}
}

// ownCall returns nil unless s counts the call. Another stats handler may have dropped the context's values.
func (s *surveyor) ownCall(ctx context.Context) *surveyedCall {
	call := surveyedCallOf(ctx, &s.surveyKey)
	if call == nil || call.owner != s || call.paused {
		return nil
	}
	return call
}

func (s *surveyor) begin(call *surveyedCall, event *stats.Begin) {
	call.begun, call.paused = true, s.recycler.Heap.Off()
	call.unary = !event.IsClientStream && !event.IsServerStream
	switch {
	case call.paused:
	case !s.served: // the client's interceptor has vouched for the name, if it could
		call.count(false)
		tried, found := call.Value(triedKey{s.recycler}).(*atomic.Bool)
		call.replays = found && !call.unary && tried.Swap(true)
	case !event.IsClientStream || !event.IsServerStream: // so it is not the unknown-service handler's
		call.count(true)
	}
}
