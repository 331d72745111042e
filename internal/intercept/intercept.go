// Package intercept adapts package scope to grpc-go. It is the only package that knows
// in what order grpc-go runs stats handlers, codecs and interceptors. For a served
// unary call, that is:
//
//	TagRPC, Begin, Unmarshal, InPayload, interceptors, Marshal, OutPayload, End
//
// Only a stats handler sees both ends of that, so a server with scopes has one, and it
// alone begins and ends a scope.Call. An unknown method has a TagRPC and nothing more.
// Marshal and OutPayload are skipped after an error, and OutPayload after a cancellation.
package intercept

import (
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/codec"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/survey"
)

// Config is the part of a Recycler that its interceptors use. It is constant.
type Config struct {
	Heap         *block.Heap
	Engine       *codec.Engine
	Methods      map[string]*scope.Method // by full name
	Survey       *survey.Survey           // nil without one
	WithoutCodec bool
}

// UserHeap returns the source of the memory that user code sees. That is nil, for
// ordinary memory, while gRPC's tracing keeps messages to show them later.
func (c *Config) UserHeap() *block.Heap {
	if grpc.EnableTracing {
		return nil
	}
	return c.Heap
}

// A receiver is the part of a scope that waits for a message.
type receiver interface {
	Received(message any, a scope.Arrival)
	Failed(a scope.Arrival)
}

// lendingFor returns what is lent to a message of m, given whether its scope lends now.
func lendingFor(m *scope.Method, borrows bool) codec.Lending {
	switch {
	case !borrows:
		return codec.LendNothing
	case m.WholeMessages:
		return codec.LendWhole
	}
	return codec.LendPayloads
}

// receive runs recv, which has gRPC fill message for the scoped call of s, and tells r how that went.
func receive[R receiver](s *sender, r R, message any, borrows bool, recv func() error) error {
	engine := s.engine
	expected := engine.Expect(message, lendingFor(s.method, borrows))
	succeeded := false
	defer func() { // on a panic too, or the next message at this address would borrow
		var a scope.Arrival
		if expected {
			a.Memory, a.Decoded = engine.Collect(message)
		}
		if succeeded {
			r.Received(message, a)
		} else {
			r.Failed(a)
		}
	}()
	err := recv()
	succeeded = err == nil
	if succeeded && borrows {
		noteBytesFields(engine.Heap(), s.method, message)
	}
	return err
}

// A sender prepares the messages of one stream or client call.
type sender struct {
	engine *codec.Engine
	scope  *scope.Scope  // what the call's context carries; may be nil
	method *scope.Method // nil unless the call is scoped
	// otherCodec means that the call names a codec of its own.
	otherCodec bool
}

// prepare returns what to send for message. It abandons the scopes if that goes to a
// codec other than ours, which might pass borrowed bytes on with neither a copy nor a
// reference.
func (s *sender) prepare(message any) any {
	message = s.engine.Detach(message)
	if _, copied := message.(*grpc.PreparedMsg); copied || s.scope == nil {
		return message
	}
	switch {
	case s.otherCodec || !s.engine.Native(message):
		s.scope.Abandon(scope.OtherCodec)
	case s.method != nil:
		s.engine.Sending(message, &s.method.Method)
	}
	return message
}
