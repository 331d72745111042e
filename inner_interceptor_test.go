package rebuf_test

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// These tests are about a Wrap on a client's stream that has an interceptor inside rebuf's.

type (
	// An opener opens a stream, with the given context and extra options.
	opener   func(context.Context, ...grpc.CallOption) (grpc.ClientStream, error)
	openHook func(ctx context.Context, open opener) (grpc.ClientStream, error)
)

// dialInside replaces a started rig's connection with one that has hook, and then more, inside rebuf's options.
func (g *rig) dialInside(hook openHook, more ...grpc.DialOption) {
	inside := grpc.WithChainStreamInterceptor(func(
		ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, name string, open grpc.Streamer, opts ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		return hook(ctx, func(ctx context.Context, extra ...grpc.CallOption) (grpc.ClientStream, error) {
			return open(ctx, desc, conn, name, slices.Concat(opts, extra)...)
		})
	})
	conn, err := grpc.NewClient(g.conn.Target(), slices.Concat(g.dial, g.r.DialOptions(), []grpc.DialOption{inside, insecureCredentials}, more)...)
	g.must(err)
	g.Cleanup(func() { conn.Close() })
	g.conn, g.BlobsClient = conn, testpb.NewBlobsClient(conn)
}

func TestLifetimeWrapOutlastsAStreamThatAnInterceptorGaveAnotherContext(t *testing.T) {
	g := newRig(t)
	resume, received := make(chan struct{}), make(chan []byte, 1)
	g.start(handlers{upload: func(stream uploadStream) error {
		<-resume
		defer close(received)
		b, err := stream.Recv()
		received <- bytes.Clone(b.GetData())
		return err
	}})
	g.dialInside(func(_ context.Context, open opener) (grpc.ClientStream, error) {
		return open(t.Context(), grpc.ForceCodecV2(passingCodec{g.r.Codec()}))
	})
	b, unmap, _ := unmapper(g, stallSize)
	func() {
		defer g.r.Wrap(b.GetData(), unmap).Release()
		stream, err := g.Upload(t.Context())
		g.must(err)
		g.must(stream.Send(b))
		g.must(stream.CloseSend())
	}()
	collectSeveralTimes(t)
	close(resume)
	g.check("the wrapped bytes", &blob{Id: b.GetId(), Data: <-received})
}

// A stampingStream sends a copy of each message, as one must that changes a field.
type stampingStream struct{ grpc.ClientStream }

func (s stampingStream) SendMsg(m any) error {
	stamped := proto.CloneOf(m.(*blob))
	stamped.Note = "stamped"
	return s.ClientStream.SendMsg(stamped)
}

func TestWrapsEndWhileAStreamWithAnInterceptorInsideIsOpen(t *testing.T) {
	for _, name := range []string{"that copies messages", "between two sets of options", "that names a codec"} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t).start(handlers{chat: echoStream})
			var more []grpc.DialOption
			if name == "between two sets of options" {
				more = g.r.DialOptions()
			}
			g.dialInside(func(ctx context.Context, open opener) (grpc.ClientStream, error) {
				if name == "that names a codec" {
					return open(ctx, grpc.ForceCodecV2(passingCodec{g.r.Codec()}))
				}
				stream, err := open(ctx)
				if name == "that copies messages" {
					return stampingStream{stream}, err
				}
				return struct{ grpc.ClientStream }{stream}, err
			}, more...)
			stream := g.chat(t.Context())
			const count = 10
			var ended atomic.Int32
			for id := range count {
				b := newBlob(id, payloadSize)
				buf := g.r.Wrap(b.GetData(), func() { ended.Add(1) })
				g.exchange(stream, b)
				buf.Release()
			}
			// The first may take rebuf by surprise.
			testutil.CollectUntil(t, "the callbacks run", func() bool { return ended.Load() >= count-1 })
			g.finish(stream)
		})
	}
}

// A payloadReader is a stats handler that reads each message as it is sent.
type payloadReader struct {
	inspector
	read func(*blob)
}

func (r payloadReader) HandleRPC(_ context.Context, event stats.RPCStats) {
	if out, ok := event.(*stats.OutPayload); ok {
		r.read(out.Payload.(*blob))
	}
}

func TestLifetimeWrapOutlastsARetryOfAStreamThatAnInterceptorCompresses(t *testing.T) {
	g := newRig(t)
	want := bytes.Repeat([]byte{1}, 300<<10) // more than the retry buffer, until it is compressed
	g.dial = append(g.dial, retryPolicy[1], grpc.WithStatsHandler(payloadReader{read: func(b *blob) {
		if !bytes.Equal(b.GetData(), want) {
			t.Error("a stats handler was shown a Wrap that had ended")
		}
	}}))
	resume := make(chan struct{})
	var attempts atomic.Int32
	g.start(handlers{upload: func(stream uploadStream) error {
		_, err := stream.Recv()
		if <-resume; err != nil || attempts.Add(1) == 1 {
			return status.Error(codes.Aborted, "try again")
		}
		return stream.SendAndClose(new(blob))
	}})
	g.dialInside(func(ctx context.Context, open opener) (grpc.ClientStream, error) {
		return open(ctx, grpc.UseCompressor(gzip.Name))
	})
	data := bytes.Clone(want)
	buf := g.r.Wrap(data, func() { clear(data) })
	stream, err := g.Upload(t.Context())
	g.must(err)
	g.must(stream.Send(&blob{Data: data}))
	buf.Release()
	collectSeveralTimes(t)
	close(resume)
	_, err = stream.CloseAndRecv()
	g.must(err)
}

func TestLifetimeWrapInAFrameThatAnInterceptorsCodecEmpties(t *testing.T) {
	g := newRig(t)
	resume, received := make(chan struct{}), make(chan []byte, 1)
	g.start(handlers{upload: func(stream uploadStream) error {
		if err := stream.SendHeader(nil); err != nil {
			return err
		}
		<-resume
		b, err := stream.Recv()
		received <- bytes.Clone(b.GetData())
		return err
	}})
	g.dialInside(func(ctx context.Context, open opener) (grpc.ClientStream, error) {
		return open(ctx, grpc.ForceCodecV2(editingCodec{g.r.Codec(), emptyFrame}))
	})
	encoded := mustMarshal(g, newBlob(1, stallSize))
	buf := g.r.Wrap(encoded, func() { clear(encoded) })
	stream, err := g.Upload(t.Context())
	g.must(err)
	_, err = stream.Header() // from here on, gRPC keeps nothing for a retry
	g.must(err)
	g.must(stream.SendMsg(&frame{encoded: encoded}))
	buf.Release()
	collectSeveralTimes(t)
	close(resume)
	g.check("the wrapped bytes", &blob{Id: 1, Data: <-received})
	_, _ = stream.CloseAndRecv()
}
