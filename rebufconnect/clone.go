package rebufconnect

import (
	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/scope"
)

// A transport other than HTTP may read a message after Send has returned, as the one in
// connectinprocess does. Its memory may be recycled by then, so such a transport gets a clone.

// detach returns what to send for msg, on a call whose context carries s or nil.
func detach(msg any, s *scope.Scope) any {
	if !block.AnyHasLent() {
		return msg
	}
	if m, ok := msg.(proto.Message); ok {
		return proto.Clone(m)
	}
	s.Abandon(scope.OtherCodec)
	return msg
}

type cloningServerStream struct {
	connect.ServerStream
	scope *scope.Scope
}

func (s cloningServerStream) Send(msg any) error { return s.ServerStream.Send(detach(msg, s.scope)) }

type cloningClientStream struct {
	connect.ClientStream
	scope *scope.Scope
}

func (s cloningClientStream) Send(msg any) error { return s.ClientStream.Send(detach(msg, s.scope)) }
