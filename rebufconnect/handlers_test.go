package rebufconnect_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectinprocess"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebufconnect"
	pbconnect "github.com/rebuf/rebuf/rebufconnect/internal/testpbconnect"
)

// A spyStream shows a test each message that passes it.
type spyStream struct {
	connect.ServerStream
	received, sending func(*blob)
}

func (s spyStream) Receive(msg any) error {
	err := s.ServerStream.Receive(msg)
	if err == nil && s.received != nil {
		s.received(msg.(*blob))
	}
	return err
}

func (s spyStream) Send(msg any) error {
	if s.sending != nil {
		s.sending(msg.(*blob))
	}
	return s.ServerStream.Send(msg)
}

// churnBeforeSends has all idle memory overwritten between a handler's return and its response.
func (g *rig) churnBeforeSends() {
	churn := func(*blob) { testutil.Churn(g.pool) }
	g.serverInterceptors = append(g.serverInterceptors,
		around(func(ctx context.Context, stream connect.ServerStream, next handler) error {
			return next(ctx, spyStream{ServerStream: stream, sending: churn})
		}))
}

// fromNestedScope returns a message in memory from a scope that it has closed.
func (g *rig) fromNestedScope(ctx context.Context) *blob {
	_, scope := g.r.NewScope(ctx)
	defer scope.Close()
	b := newBlob(7, payloadSize)
	b.Data = append(scope.Alloc(payloadSize)[:0], b.Data...)
	return b
}

func TestResponsesMayUseNestedScopes(t *testing.T) {
	everywhere(t, func(g *rig) {
		unary := func(ctx context.Context, _ *blob) (*blob, error) { return g.fromNestedScope(ctx), nil }
		g.churnBeforeSends()
		g.start(service{call: unary, other: unary, upload: func(ctx context.Context, _ uploadStream) (*blob, error) {
			return g.fromNestedScope(ctx), nil
		}})
		g.check("a scoped response", must(g.Call(g.Context(), new(blob))))
		g.check("an unscoped response", must(g.Other(g.Context(), new(blob))))
		g.check("an upload's response", must(g.upload(g.Context(), 1)))
	})
}

func TestProxy(t *testing.T) {
	everywhere(t, func(g *rig) {
		g.churnBeforeSends()
		forward := func(ctx context.Context, b *blob) (*blob, error) {
			if b.GetNote() != "" {
				return b, nil
			}
			b.Note = "forwarded"
			return g.Call(ctx, b)
		}
		g.start(service{call: forward, other: forward})
		g.check("a scoped proxy's reply", must(g.Call(g.Context(), newBlob(1, payloadSize))))
		g.settle()
		if stats := g.stats(callProcedure); stats.RecycledBytes/payloadSize != 3 {
			g.Errorf("%+v, want two requests and the downstream reply recycled", stats)
		}
		g.check("an unscoped proxy's reply", must(g.Other(g.Context(), newBlob(2, payloadSize))))
	})
}

func TestKeep(t *testing.T) {
	stopCollector(t)
	everywhere(t, func(g *rig) {
		var kept []*blob
		var loans []rebuf.Loan
		keep := func(ctx context.Context, b *blob) {
			loans = append(loans, rebuf.ScopeFrom(ctx).Keep(b))
			if len(b.GetData()) > 0 {
				kept = append(kept, b)
			}
		}
		g.start(service{
			call: func(ctx context.Context, b *blob) (*blob, error) {
				keep(ctx, b)
				return b, nil
			},
			chat: func(ctx context.Context, stream chatStream) error {
				return each(stream, func(b *blob) error {
					keep(ctx, b)
					return stream.Send(b)
				})
			},
		})
		ctx, scope := g.r.NewScope(g.Context())
		reply := must(g.Call(ctx, newBlob(1, payloadSize)))
		g.settle()
		keep(ctx, reply)
		chat := must(g.Chat(ctx))
		for _, b := range []*blob{newBlob(2, payloadSize), {}, newBlob(3, payloadSize)} {
			if err := chat.Send(b); err != nil {
				g.Fatal(err)
			}
			must(chat.Receive())
		}
		if err := errors.Join(chat.CloseSend(), each(chat, nil)); err != nil {
			g.Fatal(err)
		}
		scope.Close()
		g.settle()
		g.check("a kept message", kept...)

		before := g.stats(callProcedure).RecycledBytes + g.stats(chatProcedure).RecycledBytes
		for _, loan := range loans {
			loan.Release()
		}
		after := g.stats(callProcedure).RecycledBytes + g.stats(chatProcedure).RecycledBytes
		if released := int(after-before) / payloadSize; released != len(kept) {
			g.Errorf("the Loans recycled %d payloads, want %d", released, len(kept))
		}
		testutil.WantPanic(g, "already released", loans[0].Release)
	})
}

func TestCloseLeavesAKeptMessageToItsLoan(t *testing.T) {
	everywhere(t, func(g *rig) {
		g.start(echoes)
		ctx, scope := g.r.NewScope(g.Context())
		defer scope.Close()
		download := must(g.Download(ctx, newBlob(1, payloadSize)))
		first := must(download.Receive())
		loan := scope.Keep(first)
		download.Close()
		g.check("a kept message", first)
		loan.Release()
		if stats := g.stats(downloadProcedure); stats.RecycledBytes < payloadSize {
			g.Errorf("%+v, want the message recycled before its scope ends", stats)
		}
	})
}

func TestUploadResponseMayHoldKeptMessages(t *testing.T) {
	everywhere(t, func(g *rig) {
		g.churnBeforeSends()
		g.start(service{upload: func(ctx context.Context, stream uploadStream) (*blob, error) {
			first := must(stream.Receive())
			defer rebuf.ScopeFrom(ctx).Keep(first).Release()
			return first, each(stream, func(*blob) error { return nil })
		}})
		g.check("the response", must(g.upload(g.Context(), 3)))
	})
}

func TestInterceptorMayReadAfterTheHandler(t *testing.T) {
	everywhere(t, func(g *rig) {
		logging := around(func(ctx context.Context, stream connect.ServerStream, next handler) error {
			var request *blob
			err := next(ctx, spyStream{ServerStream: stream, received: func(b *blob) { request = b }})
			g.check("the request", request)
			return err
		})
		g.serverInterceptors = []connect.ServerInterceptor{logging}
		g.start(echoes)
		must(g.Call(g.Context(), newBlob(1, payloadSize)))
		g.settle()
		if stats := g.stats(callProcedure); stats.RecycledBytes < payloadSize {
			g.Errorf("%+v, want the request recycled", stats)
		}
	})
}

func TestInterceptorsErrorMayHoldTheRequest(t *testing.T) {
	everywhere(t, func(g *rig) {
		var request *blob
		failing := around(func(ctx context.Context, stream connect.ServerStream, next handler) error {
			err := next(ctx, spyStream{ServerStream: stream, received: func(b *blob) { request = b }})
			detail := &connect.ErrorDetail{Type: "rebuf.test.Blob", Value: request.GetData()}
			return errors.Join(err, connect.NewError(connect.CodeAborted, "no").WithDetail(detail))
		})
		g.serverInterceptors = []connect.ServerInterceptor{failing}
		g.start(service{call: func(context.Context, *blob) (*blob, error) { return new(blob), nil }})
		_, _ = g.Call(g.Context(), newBlob(1, 2000))
		g.settle()
		g.check("the request", request)
	})
}

func TestRunawayHandler(t *testing.T) {
	answers := map[string]func(connect.ServerStream) error{
		"timeout":  func(connect.ServerStream) error { return context.DeadlineExceeded },
		"fallback": func(stream connect.ServerStream) error { return stream.Send(new(blob)) },
	}
	for name, answer := range answers {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(g *rig) {
				started, resume, finished := make(chan struct{}), make(chan struct{}), make(chan struct{})
				impatient := around(func(ctx context.Context, stream connect.ServerStream, next handler) error {
					go func() {
						defer close(finished)
						_ = next(ctx, stream) // which nobody waits for
					}()
					<-started
					return answer(stream)
				})
				g.serverInterceptors = []connect.ServerInterceptor{impatient}
				g.start(service{call: func(_ context.Context, b *blob) (*blob, error) {
					close(started)
					<-resume
					g.check("a runaway's request", b)
					return nil, errors.New("too late")
				}})
				_, _ = g.Call(g.Context(), newBlob(1, payloadSize))
				g.settle()
				close(resume)
				<-finished
			})
		})
	}
}

// A lateStream holds back the second message until its handler has returned.
type lateStream struct {
	connect.ServerStream
	count            int
	arrived, handOut chan struct{}
}

func (s *lateStream) Receive(msg any) error {
	err := s.ServerStream.Receive(msg)
	s.count++
	if s.count == 2 {
		close(s.arrived)
		<-s.handOut
	}
	return err
}

func TestLateReceive(t *testing.T) {
	everywhere(t, func(g *rig) {
		late := &lateStream{arrived: make(chan struct{}), handOut: make(chan struct{})}
		delaying := around(func(ctx context.Context, stream connect.ServerStream, next handler) error {
			late.ServerStream = stream
			return next(ctx, late)
		})
		g.serverInterceptors = []connect.ServerInterceptor{delaying}
		received := make(chan *blob, 2)
		g.start(service{upload: func(_ context.Context, stream uploadStream) (*blob, error) {
			go func() {
				received <- must(stream.Receive())
				received <- must(stream.Receive())
			}()
			<-late.arrived
			return new(blob), nil
		}})
		must(g.upload(g.Context(), 2))
		g.settle()
		close(late.handOut)
		g.check("a message of a goroutine that outlives its handler", <-received, <-received)
	})
}

func TestMiddlewareScopeLendsNothingToHandlers(t *testing.T) {
	g := newRig(t, rebuf.WithScopes(scoped...))
	g.middleware = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			ctx, scope := g.r.NewScope(req.Context())
			defer scope.Close()
			next.ServeHTTP(w, req.WithContext(ctx))
		})
	}
	kept := newBlob(1, payloadSize)
	g.start(service{other: func(ctx context.Context, b *blob) (*blob, error) {
		kept.Data = append(rebuf.ScopeFrom(ctx).Alloc(payloadSize)[:0], kept.Data...)
		return b, nil
	}})
	must(g.Other(t.Context(), new(blob)))
	g.settle()
	g.check("an unscoped handler's Alloc", kept)
}

func TestChunksReachAStalledReader(t *testing.T) {
	const chunkSize = 256 << 10
	file := testutil.Pattern(1, 40*chunkSize) // which exceeds the flow-control windows
	download := func(ctx context.Context, _ *blob, stream downloadStream) error {
		for chunk, err := range rebuf.RecyclerFrom(ctx).Chunks(bytes.NewReader(file), chunkSize) {
			if err := errors.Join(err, stream.Send(&blob{Data: chunk})); err != nil {
				return err
			}
		}
		return nil
	}
	g := newRig(t, rebuf.WithScopes(scoped...))
	g.start(service{download: download})
	for name, client := range map[string]pbconnect.BlobsClient{"HTTP": g.BlobsClient, "in process": g.inProcess()} {
		var got []byte
		err := each(must(client.Download(t.Context(), new(blob))), func(b *blob) error {
			testutil.Churn(g.pool)
			got = append(got, b.GetData()...)
			return nil
		})
		if err != nil || !bytes.Equal(got, file) {
			t.Errorf("%s: the file came back changed, with error %v", name, err)
		}
	}
}

// inProcess returns a client whose messages are copied only after all idle memory is overwritten.
func (g *rig) inProcess() pbconnect.BlobsClient {
	transport := connectinprocess.New(g.server, connectinprocess.WithCopyFunc(func(dst, src any) error {
		testutil.Churn(g.pool)
		return connectinprocess.ProtoCopy(dst, src)
	}))
	return pbconnect.NewBlobsClient(rebufconnect.NewClient(g.r, transport))
}

func TestInProcessCallsBorrowNothing(t *testing.T) {
	g := newRig(t, rebuf.WithMessageScopes(scoped...))
	g.start(service{call: func(ctx context.Context, _ *blob) (*blob, error) { return g.fromNestedScope(ctx), nil }})
	ctx, scope := g.r.NewScope(t.Context())
	inScope := must(g.inProcess().Call(ctx, new(blob)))
	scope.Close()
	g.check("a reply", inScope, must(g.inProcess().Call(t.Context(), new(blob))))
	if stats := g.stats(callProcedure); stats.Calls != 0 {
		t.Errorf("%+v, want no scoped call", stats)
	}
}

func TestInProcessHandlerDoesNotSeeItsCallersScope(t *testing.T) {
	g := newRig(t, rebuf.WithScopes(scoped...))
	kept := newBlob(1, payloadSize)
	g.start(service{
		call: func(ctx context.Context, b *blob) (*blob, error) { return g.inProcess().Other(ctx, b) },
		other: func(ctx context.Context, b *blob) (*blob, error) {
			kept.Data = append(rebuf.ScopeFrom(ctx).Alloc(payloadSize)[:0], kept.Data...)
			return b, nil
		},
	})
	must(g.Call(t.Context(), new(blob)))
	g.settle()
	g.check("an unscoped handler's Alloc", kept)
	if stats := g.stats(callProcedure); stats.Recycled != 1 {
		t.Errorf("%+v, want the caller's call undisturbed", stats)
	}
}

func TestStockInProcessHandlerDoesNotBorrowFromItsCaller(t *testing.T) {
	g := newRig(t, rebuf.WithScopes(scoped...))
	var cached *blob
	module := connect.NewServer()
	pbconnect.RegisterBlobsHandler(module, service{other: func(ctx context.Context, b *blob) (_ *blob, err error) {
		cached, err = g.Call(ctx, newBlob(1, payloadSize))
		return b, err
	}})
	moduleClient := pbconnect.NewBlobsClient(connect.NewClient(connectinprocess.New(module)))
	g.start(service{call: func(ctx context.Context, b *blob) (*blob, error) {
		if b.GetId() != 0 {
			return b, nil
		}
		return moduleClient.Other(ctx, b)
	}})
	must(g.Call(t.Context(), new(blob)))
	g.settle()
	g.check("a reply that an unscoped handler keeps", cached)
}

func TestForwardedCallsBorrowNothing(t *testing.T) {
	everywhere(t, func(g *rig) {
		alias := func(next connect.ServerFunc) connect.ServerFunc {
			return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
				if spec.Procedure != otherProcedure {
					return next(ctx, spec, stream)
				}
				var request *blob
				info, _ := connect.CallInfoForServerContext(ctx)
				err := g.server.Call(ctx, callProcedure, info, spyStream{ServerStream: stream, received: func(b *blob) { request = b }})
				g.check("the request", request)
				return err
			}
		}
		g.serverInterceptors = []connect.ServerInterceptor{alias}
		g.start(echoes)
		g.check("the reply", must(g.Other(g.Context(), newBlob(1, payloadSize))))
	})
}

// A replacingStream sends an empty message in place of each.
type replacingStream struct {
	connect.ServerStream
	replaced chan<- *blob
}

func (s replacingStream) Send(msg any) error {
	s.replaced <- msg.(*blob)
	return s.ServerStream.Send(new(blob))
}

func TestReplacedResponseStaysValid(t *testing.T) {
	everywhere(t, func(g *rig) {
		replaced := make(chan *blob, 1)
		replacing := around(func(ctx context.Context, stream connect.ServerStream, next handler) error {
			return next(ctx, replacingStream{stream, replaced})
		})
		g.serverInterceptors = []connect.ServerInterceptor{replacing}
		g.start(echoes)
		must(g.Call(g.Context(), newBlob(1, payloadSize)))
		g.settle()
		g.check("the handler's response", <-replaced)
	})
}

func TestInProcessStreamsGetClones(t *testing.T) {
	g := newRig(t)
	g.start(echoes)
	released := make(chan struct{})
	transport := connectinprocess.New(g.server, connectinprocess.WithCopyFunc(func(dst, src any) error {
		<-released
		return connectinprocess.ProtoCopy(dst, src)
	}))
	// Its call over HTTP leaves that transport's details in the CallInfo, which both calls share.
	fetchToken := func(next connect.ClientFunc) connect.ClientFunc {
		return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
			must(g.Other(ctx, new(blob)))
			return next(ctx, spec)
		}
	}
	upload := must(pbconnect.NewBlobsClient(rebufconnect.NewClient(g.r, transport, fetchToken)).Upload(t.Context()))
	b, buf := newBlob(1, payloadSize), g.r.NewBuffer(payloadSize)
	copy(buf.Bytes(), b.Data)
	b.Data = buf.Freeze()
	if err := upload.Send(b); err != nil {
		t.Fatal(err)
	}
	buf.Release()
	testutil.Churn(g.pool)
	close(released)
	g.check("a message that was read after its Send", must(upload.CloseAndReceive()))
}

// A maskedBlob is a message that the application's codec knows by its type. A rawFrame is no message at all.
type (
	maskedBlob struct{ *blob }
	rawFrame   struct{ data []byte }
)

func TestOtherTransportsGetAForeignValueOfTheSameType(t *testing.T) {
	g := newRig(t)
	g.start(echoes)
	var got any
	transport := connectinprocess.New(g.server, connectinprocess.WithCopyFunc(func(_, src any) error {
		got = src
		return errors.ErrUnsupported // so that there is no reply
	}))
	client, spec := rebufconnect.NewClient(g.r, transport), connect.Spec{Procedure: callProcedure}
	buf := g.r.NewBuffer(payloadSize)
	defer buf.Release()

	_ = client.CallUnary(t.Context(), spec, maskedBlob{&blob{Data: buf.Bytes()}}, new(blob))
	if masked, ok := got.(maskedBlob); !ok || &masked.Data[0] == &buf.Bytes()[0] {
		t.Errorf("the transport got a %T, and not a copy of the maskedBlob", got)
	}
	_ = client.CallUnary(t.Context(), spec, &rawFrame{buf.Bytes()}, new(blob))
	if frame, ok := got.(*rawFrame); !ok || &frame.data[0] == &buf.Bytes()[0] {
		t.Errorf("the transport got a %T, and not a copy of the rawFrame", got)
	}
}
