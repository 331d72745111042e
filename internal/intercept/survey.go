package intercept

import (
	"time"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/survey"
)

// A survey acts out a scope's lifetimes. Where a message would expire, it counts the saving,
// and starts to watch the dry run's memory. A message that never would is just dropped.

// replyLifetime is how long a unary reply is taken to be in use, since no Close says.
const replyLifetime = time.Second

// A surveyedCall counts the messages of one call.
type surveyedCall struct {
	*Config
	method *survey.Method
}

// beginSurvey counts a call. Vouched means that the name cannot be a peer's invention.
func (c *Config) beginSurvey(name string, vouched bool) surveyedCall {
	m := c.Survey.Method(name, vouched)
	m.Calls.Add(1)
	return surveyedCall{c, m}
}

// A received is a message that has yet to expire. It does not refer to the message's structs.
type received struct {
	saving survey.Saving
	// decoded means that rebuf's codec is the call's.
	decoded bool
	// watched is empty unless the dry run chose the message. It is never reused.
	watched block.List
}

// receive counts a message that has just arrived.
func (c surveyedCall) receive(message any) received {
	var r received
	r.saving, r.decoded = c.Engine.CountReceived(message, c.method)
	name := c.method.Name
	if name == survey.Other { // which cannot be scoped
		return received{decoded: r.decoded}
	}
	watched := c.Engine.CollectDryRun(message)
	// While gRPC's tracing keeps messages, scopes lend nothing, so keeping is no fault.
	if !watched.Empty() && c.Methods[name] == nil && c.UserHeap() != nil {
		watched.LendTo(&block.Method{Name: name})
		r.watched = watched
	}
	return r
}

// expireAfterCall ends a unary request, whose handler has succeeded.
func (c surveyedCall) expireAfterCall(request *received) {
	c.method.Save(request.saving)
	request.watched.ReleaseAfterCall()
}

// expireSoon ends a unary reply, once its caller has had time to use it.
func (c surveyedCall) expireSoon(reply received) {
	c.method.Save(reply.saving)
	if !reply.watched.Empty() {
		watched := reply.watched // so that only a sample moves to the heap
		time.AfterFunc(replyLifetime, watched.Release)
	}
}

// A surveyedStream counts the messages of a stream, on either side.
type surveyedStream struct {
	surveyedCall

	// These belong to the goroutine that receives.
	held    survey.Saving
	watched block.List // of the latest message
}

func (s *surveyedStream) send(stream interface{ SendMsg(m any) error }, message any) error {
	if s.Heap.Off() {
		return stream.SendMsg(message)
	}
	err := stream.SendMsg(message)
	size, encoded := s.Engine.EncodedSize(message)
	if err != nil {
		return err
	}
	if !encoded {
		size = s.Engine.Measure(message, &s.method.Sent)
	}
	s.method.Sent.Add(size)
	return nil
}

func (s *surveyedStream) recv(stream interface{ RecvMsg(m any) error }, message any) error {
	err := stream.RecvMsg(message)
	if err != nil || s.Heap.Off() {
		return err
	}
	next := s.receive(message)
	s.method.Save(s.held.Replace(next.saving))
	if !s.watched.Empty() {
		s.watched.Release()
	}
	s.watched = next.watched
	return nil
}
