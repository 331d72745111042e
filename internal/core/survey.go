package core

import (
	"math"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/check/sample"
	"github.com/rebuf/rebuf/internal/survey"
	"github.com/rebuf/rebuf/internal/table"
)

// A survey acts out a scope's lifetimes. Where a message would expire, it counts the saving,
// and starts to watch the dry run's memory. A message that never would is just dropped.

const (
	// unaryLifetime is how long a unary call's message is taken to stay in use. No Close says that of a reply.
	unaryLifetime = time.Second
	// A message of up to fewParts is measured every time. For larger ones, a sample stands in.
	fewParts = 64
)

// A SurveyedCall counts the messages of one call. It is safe for concurrent use.
type SurveyedCall struct {
	recycler *Recycler
	method   *survey.Method
	unary    bool
	served   bool

	mu sync.Mutex // guards the rest, which describes the message that has yet to expire
	// held is what a scope would have lent it, and watched is nil unless the dry run chose it.
	held    survey.Saving
	watched *sample.Message
}

// BeginSurvey counts a call of m in c, which is zero. Served means that the program handles it.
func (r *Recycler) BeginSurvey(c *SurveyedCall, m *survey.Method, unary, served bool) {
	c.recycler, c.method, c.unary, c.served = r, m, unary, served
	m.Sides.Note(served)
	m.Calls.Add(1)
}

// Sent counts a message that has gone, whose encoding had the given size.
func (c *SurveyedCall) Sent(v any, size int) {
	if c.recycler.heap.Off() {
		return
	}
	var sizes partSizes
	if size > c.recycler.coder.Threshold() {
		sizes = c.measure(v, size, c.method.SentPayloads, nil)
	}
	c.method.Sent.Add(survey.Size{Bytes: size, PayloadBytes: sizes.payloads})
}

// Received counts a message that has just arrived, whose encoding had the given size. On a stream,
// the one before it expires. Lendable means that a scope could lend to the call's encoding.
func (c *SurveyedCall) Received(v any, size int, lendable bool) {
	r, m := c.recycler, c.method
	if r.heap.Off() {
		return
	}
	// This comes first, since measuring may take long enough for a collection to take the sample.
	var watched *sample.Message
	if r.dryRun != nil {
		watched = r.dryRun.chosen.take(v)
	}
	sizes := c.measure(v, size, m.ReceivedPayloads, m.Parts)
	m.ReceivedMessages.Add(1)
	m.Received.Add(survey.Size{Bytes: size, PayloadBytes: sizes.payloads})
	if !lendable || m.Name == survey.Other {
		return
	}
	// While gRPC's tracing keeps messages, scopes lend nothing, so keeping is no fault.
	if r.methods[m.Name] != nil || r.UserHeap() == nil {
		watched = nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	m.Save(c.held.Replace(survey.Saving{Payload: sizes.payloads, Message: sizes.payloads + sizes.rest}))
	if c.watched != nil {
		c.watched.Expire(m.Name, false, 0)
	}
	c.watched = watched
}

// End ends the call. If it is a unary one that has succeeded, its message expires.
func (c *SurveyedCall) End(succeeded bool) {
	if !c.unary || !succeeded {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.method.Save(c.held)
	if c.watched != nil {
		c.watched.Expire(c.method.Name, c.served, unaryLifetime)
	}
	c.held, c.watched = survey.Saving{}, nil
}

// partSizes is the memory that a scope would lend to a message.
type partSizes struct {
	payloads int
	rest     int // which only a message scope lends
}

// measure returns what a scope would lend to v, or the estimators' guess of it. Rest may be nil.
func (c *SurveyedCall) measure(v any, size int, payloads, rest *survey.Estimator) partSizes {
	t := table.Of(v)
	if t == nil || !t.Decodes() {
		return partSizes{}
	}
	m := v.(proto.Message)
	sizes, complete := c.sumParts(m, t, fewParts)
	if complete {
		return sizes
	}
	sumAll := func() partSizes {
		all, _ := c.sumParts(m, t, math.MaxInt)
		return all
	}
	sizes = partSizes{payloads: min(payloads.Estimate(size, func() int { return sumAll().payloads }), size)}
	if rest != nil {
		sizes.rest = rest.Estimate(size, func() int { return sumAll().rest })
	}
	return sizes
}

// sumParts reports false if it could not look at all of m, as when that has more than limit parts.
func (c *SurveyedCall) sumParts(m proto.Message, t *table.Type, limit int) (sizes partSizes, complete bool) {
	threshold := c.recycler.coder.Threshold()
	complete = t.EachPart(m, func(_ uintptr, size int, kind table.PartKind) bool {
		if kind == table.BytesPart && size >= threshold {
			sizes.payloads += size
		} else if kind != table.UnknownPart {
			sizes.rest += size
		}
		limit--
		return limit >= 0
	})
	return sizes, complete
}
