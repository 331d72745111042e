package adapter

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

// A SurveyedCall counts the messages of one call.
type SurveyedCall struct {
	*Config
	Method *survey.Method
	// KeepsCodec means that a scope would not replace the call's codec, and so saves nothing under another.
	KeepsCodec bool
}

// BeginSurvey counts a call. Vouched means that the name cannot be a peer's invention.
func (c *Config) BeginSurvey(name string, vouched bool) SurveyedCall {
	m := c.Survey.Method(name, vouched)
	m.Calls.Add(1)
	return SurveyedCall{Config: c, Method: m}
}

// A Received is a message that has yet to expire. It does not refer to the message's structs.
type Received struct {
	saving survey.Saving
	// Decoded means that rebuf's codec is the call's.
	Decoded bool
	// watched is nil unless the dry run chose the message.
	watched *sample.Message
}

// Receive counts a message that has just arrived.
func (c SurveyedCall) Receive(message any) Received {
	// This comes first, since counting may take long enough for a collection to take the sample.
	watched := c.Engine.CollectDryRun(message)
	var r Received
	r.saving, r.Decoded = c.Engine.CountReceived(message, c.Method)
	name := c.Method.Name
	if name == survey.Other || c.KeepsCodec && !r.Decoded { // which no scope would lend to
		return Received{Decoded: r.Decoded}
	}
	// While gRPC's tracing keeps messages, scopes lend nothing, so keeping is no fault.
	if watched != nil && c.Methods[name] == nil && c.UserHeap() != nil {
		r.watched = watched
	}
	return r
}

// ExpireSoon ends the message of a unary call that has succeeded. Served means that it is the request.
func (c SurveyedCall) ExpireSoon(message Received, served bool) {
	c.Method.Save(message.saving)
	if message.watched != nil {
		message.watched.Expire(c.Method.Name, served, unaryLifetime)
	}
}

// A SurveyedStream counts the messages of a stream, on either side.
type SurveyedStream struct {
	SurveyedCall

	// These belong to the goroutine that receives.
	held    survey.Saving
	watched *sample.Message // of the latest message; may be nil
}

// Send counts message if send succeeds.
func (s *SurveyedStream) Send(send func(any) error, message any) error {
	if s.Heap.Off() {
		return send(message)
	}
	err := send(message)
	size, encoded := s.Engine.EncodedSize(message)
	if err != nil {
		return err
	}
	if !encoded {
		size = s.Engine.Measure(message, s.Method.SentPayloads)
	}
	s.Method.Sent.Add(size)
	return nil
}

// Recv counts message, and the expiry of the one before, if recv succeeds.
func (s *SurveyedStream) Recv(recv func(any) error, message any) error {
	err := recv(message)
	if err != nil || s.Heap.Off() {
		return err
	}
	next := s.Receive(message)
	s.Method.Save(s.held.Replace(next.saving))
	if s.watched != nil {
		s.watched.Expire(s.Method.Name, false, 0)
	}
	s.watched = next.watched
	return nil
}
