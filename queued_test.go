package rebuf_test

import (
	"bytes"
	"context"
	"runtime"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

// gRPC may still have a stream's bytes in its queue when the program has dropped the stream.

// passPayloads has rebuf's codec encode a header, and then surprises it by passing a payload through.
func passPayloads(inner encoding.CodecV2, v any) (mem.BufferSlice, error) {
	if len(v.(*blob).GetData()) == 0 {
		return inner.Marshal(v)
	}
	return passingCodec{}.Marshal(v)
}

func collectSeveralTimes(t *testing.T) {
	for range 5 {
		runtime.GC()
		testutil.RunFinalizers(t)
	}
}

func TestLifetimeWrapThatACodecPassesThroughOutlastsItsHandler(t *testing.T) {
	for name, change := range map[string]func(context.Context) context.Context{
		"gRPC's context": func(ctx context.Context) context.Context { return ctx },
		"no values":      func(context.Context) context.Context { return t.Context() },
		"a wrapper of the transport's stream": func(ctx context.Context) context.Context {
			wrapper := &struct{ grpc.ServerTransportStream }{grpc.ServerTransportStreamFromContext(ctx)}
			return grpc.NewContextWithServerTransportStream(ctx, wrapper)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.r = rebuf.New(rebuf.WithPool(g.pool)) // a scope would keep the handler's context alive
			g.outsideStreams(func(stream grpc.ServerStream, next func(grpc.ServerStream) error) error {
				return next(&tenantStream{stream, change(stream.Context())})
			})
			g.after = append(g.after, grpc.ForceServerCodecV2(editingCodec{g.r.Codec(), passPayloads}))
			b, unmap, calls := unmapper(g, stallSize)
			g.start(handlers{download: func(_ *blob, stream downloadStream) error {
				defer g.r.Wrap(b.GetData(), unmap).Release()
				if err := stream.Send(&blob{Note: "a header"}); err != nil {
					return err
				}
				return stream.Send(b)
			}})
			stream, err := g.Download(t.Context(), new(blob))
			g.must(err)
			g.awaitEnded(1)
			collectSeveralTimes(t)
			g.recv(stream)
			g.check("the wrapped bytes", &blob{Id: b.GetId(), Data: g.recv(stream).GetData()})
			testutil.CollectUntil(t, "the callback runs", func() bool { return calls.Load() == 1 })
		})
	}
}

func TestLifetimeWrapThatACodecPassesThroughOutlastsTheClientsStream(t *testing.T) {
	g := newRig(t)
	resume, received := make(chan struct{}), make(chan []byte, 2)
	g.start(handlers{upload: func(stream uploadStream) error {
		if err := stream.SendHeader(nil); err != nil {
			return err
		}
		<-resume
		defer close(received)
		return each(stream, func(b *blob) error {
			received <- bytes.Clone(b.GetData())
			return nil
		})
	}})
	b, unmap, calls := unmapper(g, stallSize)
	func() {
		defer g.r.Wrap(b.GetData(), unmap).Release()
		stream, err := g.Upload(t.Context(), grpc.ForceCodecV2(editingCodec{g.r.Codec(), passPayloads}))
		g.must(err)
		_, err = stream.Header() // from here on, gRPC keeps nothing for a retry
		g.must(err)
		g.must(stream.Send(&blob{Note: "a header"}))
		g.must(stream.Send(b))
		g.must(stream.CloseSend())
	}()
	collectSeveralTimes(t)
	close(resume)
	<-received
	g.check("the wrapped bytes", &blob{Id: b.GetId(), Data: <-received})
	g.conn.Close()
	testutil.CollectUntil(t, "the callback runs", func() bool { return calls.Load() == 1 })
}
