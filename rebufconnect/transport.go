package rebufconnect

import (
	"reflect"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// This file has what rebuf must know of the stream that is next to the transport.

var httpPackage = reflect.TypeFor[connecthttp.ServerInfo]().PkgPath()

// isHTTP reports whether stream is package connecthttp's own, whose Send copies a message
// before it returns. Any other may read it later, as connectinprocess's does, or an
// interceptor's on a server that forwards the call.
//
// A CallInfo cannot tell: forwarded calls share one, and so do those that an interceptor makes.
func isHTTP(stream interface{ Send(msg any) error }) bool {
	t := reflect.TypeOf(stream)
	return t != nil && t.Kind() == reflect.Pointer && t.Elem().PkgPath() == httpPackage
}

// detach returns what to send for msg on a stream that is not HTTP's, since its memory may be
// recycled as soon as Send has returned. The call's context carries s, or nil.
func detach(msg any, s *scope.Scope) any {
	if !block.AnyLent() {
		return msg
	}
	if table.Of(msg) == nil { // the search cannot follow every way that a foreign value may have to its bytes
		s.Abandon(scope.OtherCodec)
	}
	return parts.Detach(msg, parts.IsLent)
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

// An httpServerStream and an httpClientStream are for a Recycler that has scopes. Any of its
// calls may be given a struct that a scoped one has filled.
type httpServerStream struct {
	connect.ServerStream
	call      *scope.Call // may be nil
	responded atomic.Bool // whether the call's response has been sent
}

func (s *httpServerStream) Receive(msg any) error {
	return receiveAfresh(s.ServerStream.Receive, msg)
}

func (s *httpServerStream) Send(msg any) error {
	err := s.ServerStream.Send(msg)
	if err == nil && s.call != nil && s.call.IsResponse(msg) {
		s.responded.Store(true)
	}
	return err
}

type httpClientStream struct{ connect.ClientStream }

func (s httpClientStream) Receive(msg any) error {
	return receiveAfresh(s.ClientStream.Receive, msg)
}
