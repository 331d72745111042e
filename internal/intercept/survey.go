package intercept

import (
	"time"

	"github.com/rebuf/rebuf/internal/check/sample"
	"github.com/rebuf/rebuf/internal/survey"
)

// A survey acts out a scope's lifetimes. Where a message would expire, it counts the saving,
// and starts to watch the dry run's memory. A message that never would is just dropped.

// unaryLifetime is how long a unary call's message is taken to stay in use. No Close says that
// of a reply, and nothing says when outer interceptors have finished with a request.
const unaryLifetime = time.Second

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
	// watched is nil unless the dry run chose the message.
	watched *sample.Message
}

// receive counts a message that has just arrived.
func (c surveyedCall) receive(message any) received {
	// This comes first, since counting may take long enough for a collection to take the sample.
	watched := c.Engine.CollectDryRun(message)
	var r received
	r.saving, r.decoded = c.Engine.CountReceived(message, c.method)
	name := c.method.Name
	if name == survey.Other { // which cannot be scoped
		return received{decoded: r.decoded}
	}
	// While gRPC's tracing keeps messages, scopes lend nothing, so keeping is no fault.
	if watched != nil && c.Methods[name] == nil && c.UserHeap() != nil {
		r.watched = watched
	}
	return r
}

// expireSoon ends the message of a unary call that has succeeded. Served means that it is the request.
func (c surveyedCall) expireSoon(message received, served bool) {
	c.method.Save(message.saving)
	if message.watched != nil {
		message.watched.Expire(c.method.Name, served, unaryLifetime)
	}
}

// A surveyedStream counts the messages of a stream, on either side.
type surveyedStream struct {
	surveyedCall

	// These belong to the goroutine that receives.
	held    survey.Saving
	watched *sample.Message // of the latest message; may be nil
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
		size = s.Engine.Measure(message, s.method.SentPayloads)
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
	if s.watched != nil {
		s.watched.Expire(s.method.Name, false, 0)
	}
	s.watched = next.watched
	return nil
}
