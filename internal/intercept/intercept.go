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

	"github.com/rebuf/rebuf/internal/codec"
	"github.com/rebuf/rebuf/internal/scope"
)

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
