package rebuf_test

import (
	"bytes"
	"context"
	"net"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

// These tests need proto2's groups and long lists, so they have a service of their own.

const proto2Method = "/rebuf.test.Proto2/Call"

// serveProto2 runs in a bubble. It returns a stock client's call, which waits until the server is idle again.
func serveProto2(t *testing.T, reply func(*testpb.Proto2) *testpb.Proto2, opts ...grpc.ServerOption) func(*testpb.Proto2) {
	handler := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		req := new(testpb.Proto2)
		if err := decode(req); err != nil {
			return nil, err
		}
		return intercept(ctx, req, &grpc.UnaryServerInfo{FullMethod: proto2Method}, func(context.Context, any) (any, error) {
			return reply(req), nil
		})
	}
	listener, server := bufconn.Listen(1<<20), grpc.NewServer(opts...)
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "rebuf.test.Proto2", Methods: []grpc.MethodDesc{{MethodName: "Call", Handler: handler}}}, nil)
	go func() { _ = server.Serve(listener) }() // Stop ends it
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:///memory", insecureCredentials,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return func(req *testpb.Proto2) {
		if err := conn.Invoke(t.Context(), proto2Method, req, new(testpb.Proto2)); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
	}
}

func emptyProto2(*testpb.Proto2) *testpb.Proto2 { return new(testpb.Proto2) }

// A liftingCodec takes a payload out of a reply, has rebuf's codec encode the rest, and sends the payload from where it is.
type liftingCodec struct {
	encoding.CodecV2
	payloadOf func(*testpb.Proto2) *[]byte
	queued    chan []byte // what gRPC may still have to write after the call has ended
}

func (c liftingCodec) Marshal(v any) (mem.BufferSlice, error) {
	field := c.payloadOf(v.(*testpb.Proto2))
	payload := *field
	*field = nil
	pieces, err := c.CodecV2.Marshal(v)
	*field = payload
	c.queued <- payload
	head := bytes.TrimSuffix(testutil.Field(1, payload), payload)
	return append(pieces, mem.SliceBuffer(head), mem.SliceBuffer(payload)), err
}

func TestLifetimePayloadThatACodecLiftsIsNotRecycled(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection may take a call's memory instead
	for name, payloadOf := range map[string]func(*testpb.Proto2) *[]byte{
		"from a sub-message": func(m *testpb.Proto2) *[]byte { return &m.Child.Data },
		"from a group":       func(m *testpb.Proto2) *[]byte { return &m.Section.Data },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, _ := pool.New()
				r := rebuf.New(rebuf.WithScopes(proto2Method), rebuf.WithPool(p))
				codec := liftingCodec{r.Codec(), payloadOf, make(chan []byte, 1)}
				call := serveProto2(t, func(req *testpb.Proto2) *testpb.Proto2 {
					reply := &testpb.Proto2{Child: new(testpb.Proto2), Section: new(testpb.Proto2_Section)}
					*payloadOf(reply) = req.GetData()
					return reply
				}, append(r.ServerOptions(), grpc.ForceServerCodecV2(codec))...)
				want := testutil.Pattern(1, payloadSize)
				for i := range 2 { // the method borrows from its second request
					call(&testpb.Proto2{Data: want})
					testutil.Churn(p)
					if !bytes.Equal(<-codec.queued, want) {
						t.Errorf("call %d: the bytes that gRPC was given have been reused: %+v", i, r.Stats().Methods[proto2Method])
					}
				}
			})
		})
	}
}

func TestSurveyIsExactForFewPartsWithAGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls, size = 400, 5000
		r := rebuf.New(rebuf.WithSurvey(), rebuf.WithForcedCodec())
		call := serveProto2(t, func(*testpb.Proto2) *testpb.Proto2 {
			return &testpb.Proto2{Section: &testpb.Proto2_Section{Data: make([]byte, size)}}
		}, r.ServerOptions()...)
		for range calls {
			call(&testpb.Proto2{Section: new(testpb.Proto2_Section), Data: make([]byte, size)})
		}
		for range calls {
			call(&testpb.Proto2{Section: new(testpb.Proto2_Section), Text: proto.String(string(make([]byte, size)))})
		}
		got := r.Stats().Traffic[proto2Method]
		if got.ReceivedPayloadBytes != calls*size {
			t.Errorf("ReceivedPayloadBytes = %d, want %d", got.ReceivedPayloadBytes, calls*size)
		}
		if got.SentPayloadBytes != 2*calls*size {
			t.Errorf("SentPayloadBytes = %d, want %d", got.SentPayloadBytes, 2*calls*size)
		}
	})
}

func TestSurveyFollowsAChangeInTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls, payloads = 1000, 70 << 10
		r := rebuf.New(rebuf.WithSurvey(), rebuf.WithForcedCodec())
		call := serveProto2(t, emptyProto2, r.ServerOptions()...)
		for _, size := range []int{512, 1024} { // only the second is a payload's
			req := &testpb.Proto2{List: slices.Repeat([][]byte{make([]byte, size)}, payloads/size)}
			for range calls {
				call(req)
			}
		}
		if got := r.Stats().Traffic[proto2Method].PayloadScopeSavingBytes; got < calls*payloads*3/4 {
			t.Errorf("PayloadScopeSavingBytes = %d, want about %d", got, calls*payloads)
		}
	})
}
