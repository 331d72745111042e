package trial

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
)

const (
	serviceName  = "rebuf.bench.Echo"
	unaryMethod  = "/" + serviceName + "/Unary"
	streamMethod = "/" + serviceName + "/Stream"
)

// A grpcEcho answers each request with one response. Its stubs do what
// generated ones do, except that the style supplies the message to decode
// into: message pools and the floor need that.
type grpcEcho struct {
	*grpcPair
	stack
	app    application
	stream grpc.StreamDesc
}

func startGRPCEcho(network *loopback, app application, st stack, connections int) (e *grpcEcho, err error) {
	e = &grpcEcho{stack: st, app: app}
	e.stream = grpc.StreamDesc{StreamName: "Stream", Handler: e.serveStream, ClientStreams: true, ServerStreams: true}
	e.grpcPair, err = network.startGRPC(st, connections, func(server *grpc.Server) {
		server.RegisterService(&grpc.ServiceDesc{
			ServiceName: serviceName,
			Methods:     []grpc.MethodDesc{{MethodName: "Unary", Handler: e.serveUnary}},
			Streams:     []grpc.StreamDesc{e.stream},
		}, nil)
	})
	return e, err
}

func (e *grpcEcho) serveUnary(srv any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC fixes the order
	request := e.style.blank()
	defer e.style.discard(request)
	if err := decode(request); err != nil {
		return nil, err
	}
	if intercept == nil {
		return e.answer(ctx, request)
	}
	return intercept(ctx, request, &grpc.UnaryServerInfo{Server: srv, FullMethod: unaryMethod}, e.answer)
}

func (e *grpcEcho) answer(ctx context.Context, request message) (message, error) {
	s, err := e.style.consume(request, e.app.requests)
	if err != nil {
		return nil, err
	}
	return e.style.respond(ctx, s, e.app.responses.draft(s)), nil
}

func (e *grpcEcho) serveStream(_ any, stream grpc.ServerStream) error {
	end := e.newStreamEnd(stream, e.app.responses, e.app.requests)
	defer end.close()
	if err := echo(end); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// borrow opens a client's scope, if the contender uses them.
func (e *grpcEcho) borrow(ctx context.Context) (context.Context, *rebuf.Scope) {
	if e.recycler == nil {
		return ctx, nil
	}
	return e.recycler.NewScope(ctx)
}

func (e *grpcEcho) newCaller(ctx context.Context, worker int) (caller, error) {
	conn, requests := e.conns[worker%len(e.conns)], e.style.newComposer()
	return func(s stamp) (stamp, error) {
		ctx, scope := e.borrow(ctx)
		defer scope.Close()
		response := e.style.blank()
		defer e.style.discard(response)
		err := conn.Invoke(ctx, unaryMethod, requests.compose(s, e.app.requests.draft(s)), response)
		requests.sent()
		if err != nil {
			return stamp{}, err
		}
		return e.style.consume(response, e.app.responses)
	}, nil
}

// callOnNewConnection adds a connection, and makes some unary calls on it in turn.
func (e *grpcEcho) callOnNewConnection(ctx context.Context, calls int, extra ...grpc.DialOption) error {
	if err := e.connect(extra...); err != nil {
		return err
	}
	call, err := e.newCaller(ctx, len(e.conns)-1)
	for i := 0; i < calls && err == nil; i++ {
		_, err = call(stamp{sequence: uint64(i)})
	}
	return err
}

func (e *grpcEcho) openStream(ctx context.Context, worker int, _ Workload) (streamEnd, error) {
	ctx, scope := e.borrow(ctx)
	stream, err := e.conns[worker%len(e.conns)].NewStream(ctx, &e.stream, streamMethod)
	if err != nil {
		scope.Close()
		return nil, err
	}
	end := e.newStreamEnd(stream, e.app.requests, e.app.responses)
	end.scope = scope
	return end, nil
}

// messageStream is what gRPC's client and server streams have in common.
type messageStream interface {
	SendMsg(message) error
	RecvMsg(message) error
}

type grpcStreamEnd struct {
	stream             messageStream
	style              style
	outgoing, incoming *catalog
	composer           composer     // the sending goroutine's
	received           message      // the receiving goroutine's
	scope              *rebuf.Scope // a client's, or nil
}

func (e *grpcEcho) newStreamEnd(stream messageStream, outgoing, incoming *catalog) *grpcStreamEnd {
	return &grpcStreamEnd{
		stream: stream, style: e.style, outgoing: outgoing, incoming: incoming,
		composer: e.style.newComposer(), received: e.style.blank(),
	}
}

func (e *grpcStreamEnd) send(s stamp) error {
	defer e.composer.sent()
	return e.stream.SendMsg(e.composer.compose(s, e.outgoing.draft(s)))
}

func (e *grpcStreamEnd) receive() (stamp, error) {
	if err := e.stream.RecvMsg(e.received); err != nil {
		return stamp{}, err
	}
	return e.style.consume(e.received, e.incoming)
}

func (e *grpcStreamEnd) close() {
	e.style.discard(e.received)
	e.scope.Close()
}
