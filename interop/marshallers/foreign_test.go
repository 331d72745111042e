package marshallers

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/interop/marshallers/gogopb"
	"github.com/rebuf/rebuf/pool"
)

const (
	echoMethod  = "/interop.Echo/Echo"
	payloadSize = 40_000
)

var stock, stockPool = encoding.GetCodecV2("proto"), mem.DefaultBufferPool()

// restoreGlobals undoes a test's registrations, once its connections are closed.
func restoreGlobals(t *testing.T) {
	t.Cleanup(func() {
		encoding.RegisterCodecV2(stock)
		experimental.SetDefaultBufferPool(stockPool)
	})
}

func newRecycler(opts ...rebuf.Option) (*rebuf.Recycler, *pool.Pool) {
	p, _ := pool.New()
	return rebuf.New(append(opts, rebuf.WithPool(p), rebuf.WithScopes(echoMethod))...), p
}

// serveEcho connects to a server that echoes an M, and has the health service.
func serveEcho[M any](t *testing.T, r *rebuf.Recycler) *grpc.ClientConn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(append(r.ServerOptions(), grpc.WaitForHandlers(true))...)
	healthpb.RegisterHealthServer(server, health.NewServer())
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "interop.Echo", Methods: []grpc.MethodDesc{{
		MethodName: "Echo",
		Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			req := new(M)
			if err := decode(req); err != nil {
				return nil, err
			}
			return intercept(ctx, req, &grpc.UnaryServerInfo{FullMethod: echoMethod}, func(_ context.Context, req any) (any, error) { return req, nil })
		},
	}}}, nil)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// A gogoCodec counts the gogo messages that it handles.
type gogoCodec struct{ handled *atomic.Int32 }

func (gogoCodec) Name() string { return "proto" }

// firstGeneration is an encoding.Codec that knows both kinds of message.
type firstGeneration struct{ gogoCodec }

func (c firstGeneration) Marshal(v any) ([]byte, error) {
	if m, ok := v.(*gogopb.Blob); ok {
		c.handled.Add(1)
		return m.Marshal()
	}
	return proto.Marshal(v.(proto.Message))
}

func (c firstGeneration) Unmarshal(data []byte, v any) error {
	if m, ok := v.(*gogopb.Blob); ok {
		c.handled.Add(1)
		return m.Unmarshal(data)
	}
	return proto.Unmarshal(data, v.(proto.Message))
}

// chaining is a CodecV2 that hands other values to the codec that it replaced.
type chaining struct {
	gogoCodec
	next encoding.CodecV2
}

func (c chaining) Marshal(v any) (mem.BufferSlice, error) {
	if _, ok := v.(*gogopb.Blob); !ok {
		return c.next.Marshal(v)
	}
	data, err := firstGeneration{c.gogoCodec}.Marshal(v)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (c chaining) Unmarshal(data mem.BufferSlice, v any) error {
	if _, ok := v.(*gogopb.Blob); !ok {
		return c.next.Unmarshal(data, v)
	}
	return firstGeneration{c.gogoCodec}.Unmarshal(data.Materialize(), v)
}

// legacy is a message that can only be measured by marshalling it.
type legacy struct{ marshals *int }

func (*legacy) Reset()                     {}
func (*legacy) String() string             { return "legacy" }
func (*legacy) ProtoMessage()              {}
func (l *legacy) Marshal() ([]byte, error) { *l.marshals++; return []byte{8, 1}, nil }

func TestCodecOrder(t *testing.T) {
	generations := map[string]func(gogoCodec){
		"V1": func(c gogoCodec) { encoding.RegisterCodec(firstGeneration{c}) },
		"V2": func(c gogoCodec) { encoding.RegisterCodecV2(chaining{c, encoding.GetCodecV2("proto")}) },
	}
	for order, steps := range map[string][]string{
		"before New":     {"register", "New"},
		"after New":      {"New", "register"},
		"before Install": {"New", "register", "Install"},
		"after Install":  {"New", "Install", "register"},
	} {
		for generation, register := range generations {
			for wiring, opts := range map[string][]rebuf.Option{"forced": nil, "WithoutCodec": {rebuf.WithoutCodec()}} {
				t.Run(order+"/"+generation+"/"+wiring, func(t *testing.T) {
					restoreGlobals(t)
					var r *rebuf.Recycler
					var p *pool.Pool
					var handled atomic.Int32
					for _, step := range steps {
						switch step {
						case "New":
							r, p = newRecycler(opts...)
						case "Install":
							r.Install()
						default:
							register(gogoCodec{&handled})
						}
					}
					conn := serveEcho[gogopb.Blob](t, r)
					echoGogo(t, r, p, conn)
					if _, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{}); err != nil || handled.Load() != 4 {
						t.Errorf("health: %v; the application's codec handled %d messages", err, handled.Load())
					}
				})
			}
		}
	}
}

func echoGogo(t *testing.T, r *rebuf.Recycler, p *pool.Pool, conn *grpc.ClientConn) {
	t.Helper()
	ctx, scope := r.NewScope(t.Context())
	req, reply := &gogopb.Blob{Id: 1, Data: testutil.Pattern(1, payloadSize)}, new(gogopb.Blob)
	err := conn.Invoke(ctx, echoMethod, req, reply)
	scope.Close()
	if testutil.Churn(p); err != nil || !bytes.Equal(reply.Data, req.Data) {
		t.Errorf("the reply is corrupt (%v)", err)
	}
}

func TestGogoUnderTheStockCodec(t *testing.T) {
	r, p := newRecycler()
	echoGogo(t, r, p, serveEcho[gogopb.Blob](t, r))
	if delegated := r.Stats().Delegated; delegated != 4 {
		t.Errorf("%d messages were delegated", delegated)
	}
}

// modern handles protobuf-go's messages itself, and hands the rest on.
type modern struct{ encoding.CodecV2 }

func (c modern) Marshal(v any) (mem.BufferSlice, error) {
	if _, ok := v.(proto.Message); ok {
		return stock.Marshal(v)
	}
	return c.CodecV2.Marshal(v)
}

func TestDelegationDoesNotLoop(t *testing.T) {
	register := encoding.RegisterCodecV2
	for name, wire := range map[string]func(*rebuf.Recycler){
		"itself":            func(r *rebuf.Recycler) { register(r.Codec()) },
		"wrapped":           func(r *rebuf.Recycler) { register(struct{ encoding.CodecV2 }{r.Codec()}) },
		"partly wrapped":    func(r *rebuf.Recycler) { register(modern{r.Codec()}) },
		"two Recyclers":     func(r *rebuf.Recycler) { register(r.Codec()); register(rebuf.New().Codec()) },
		"installed twice":   func(r *rebuf.Recycler) { r.Install(); rebuf.New().Install() },
		"installed, hidden": func(r *rebuf.Recycler) { r.Install(); register(modern{encoding.GetCodecV2("proto")}) },
	} {
		t.Run(name, func(t *testing.T) {
			restoreGlobals(t)
			r, p := newRecycler()
			wire(r)
			echoGogo(t, r, p, serveEcho[gogopb.Blob](t, r))
		})
	}
}

// marshalling is a codec that calls a legacy message's own method, once.
type marshalling struct{ firstGeneration }

func (marshalling) Marshal(v any) ([]byte, error) { return v.(*legacy).Marshal() }

func TestLegacyMessageIsMarshalledOnce(t *testing.T) {
	restoreGlobals(t)
	encoding.RegisterCodec(marshalling{})
	marshals := 0
	if pieces, err := rebuf.New().Codec().Marshal(&legacy{&marshals}); err != nil || pieces.Len() != 2 || marshals != 1 {
		t.Errorf("%d calls of Marshal (%v)", marshals, err)
	}
}
