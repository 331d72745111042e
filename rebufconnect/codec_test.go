package rebufconnect_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebufconnect"
	pbconnect "github.com/rebuf/rebuf/rebufconnect/internal/testpbconnect"
)

// post returns the status and the body of the answer to a request that arrives a byte at a time.
func (g *rig) post(procedure string, header http.Header, body []byte) string {
	reader := iotest.OneByteReader(bytes.NewReader(body))
	req := must(http.NewRequestWithContext(g.Context(), http.MethodPost, g.http.URL+procedure, reader))
	req.Header = header
	resp, err := g.http.Client().Do(req)
	if err != nil {
		g.Fatal(err)
	}
	defer resp.Body.Close()
	return fmt.Sprintf("%s %q", resp.Status, must(io.ReadAll(resp.Body)))
}

func TestAnswersEqualStocks(t *testing.T) {
	valid := must(proto.Marshal(newBlob(1, 2000)))
	var bomb bytes.Buffer
	writer := gzip.NewWriter(&bomb)
	must(writer.Write(make([]byte, 8<<20)))
	writer.Close()
	envelope := func(data []byte) []byte {
		return append([]byte{0, 0, 0, byte(len(data) >> 8), byte(len(data))}, data...)
	}
	cases := map[string]struct {
		procedure, contentType, encoding string
		body                             []byte
	}{
		"valid":         {callProcedure, "application/proto", "", valid},
		"empty":         {callProcedure, "application/proto", "", nil},
		"truncated":     {callProcedure, "application/proto", "", valid[:1500]},
		"invalid UTF-8": {callProcedure, "application/proto", "", append(bytes.Clone(valid), 0x1a, 1, 0xff)},
		"unknown field": {callProcedure, "application/proto", "", append(bytes.Clone(valid), 0x78, 1)},
		"lying field":   {callProcedure, "application/proto", "", []byte{0x12, 0xff, 0xff, 0xff, 0x7f}},
		"bomb":          {callProcedure, "application/proto", "gzip", bomb.Bytes()},
		"JSON":          {callProcedure, "application/json", "", []byte(`{"data": "AAEC"}`)},
		"two requests":  {callProcedure, "application/grpc-web", "", append(envelope(valid), envelope(valid)...)},
		"lying frame":   {uploadProcedure, "application/connect+proto", "", []byte{0, 0, 0x30, 0, 0}},
		"bad second":    {uploadProcedure, "application/connect+proto", "", append(envelope(valid), envelope(valid[:9])...)},
		"no procedure":  {"/rebuf.test.Blobs/Missing", "application/proto", "", valid},
	}
	stock := &rig{T: t, compressed: true}
	stock.start(echoes)
	for mode, option := range modes {
		g := newRig(t, option(scoped...), rebuf.WithSurvey())
		g.compressed = true
		g.start(echoes)
		for name, c := range cases {
			header := http.Header{"Content-Type": {c.contentType}, "Accept-Encoding": {"identity"}}
			if c.encoding != "" {
				header.Set("Content-Encoding", c.encoding)
			}
			got, want := g.post(c.procedure, header.Clone(), c.body), stock.post(c.procedure, header, c.body)
			if got != want {
				t.Errorf("%s, %s: got %.200s, want %.200s", mode, name, got, want)
			}
		}
	}
}

func TestJSONClients(t *testing.T) {
	everywhere(t, func(g *rig) {
		g.options = append(g.options, connecthttp.WithProtoJSON())
		g.start(echoes)
		g.callEachKind(2000)
		if borrowed := g.stats(callProcedure).LiftedBytes; borrowed != 0 {
			g.Errorf("JSON borrowed %d bytes", borrowed)
		}
	})
}

func TestHTTPGet(t *testing.T) {
	g := newRig(t, rebuf.WithScopes(callProcedure))
	spec := connect.Spec{Procedure: "/rebuf.test.Reads/Get", IdempotencyLevel: connect.IdempotencyNoSideEffects}
	server := rebufconnect.NewServer(g.r)
	server.Register(connect.Method{Spec: spec, Handler: func(ctx context.Context, _ connect.Spec, s connect.ServerStream) error {
		b := new(blob)
		if err := s.Receive(b); err != nil {
			return err
		}
		info, _ := connecthttp.ServerInfoForContext(ctx)
		b.Note = info.HTTPMethod()
		return s.Send(b)
	}})
	g.middleware = func(http.Handler) http.Handler {
		mux := http.NewServeMux()
		connecthttp.Mount(mux, server, rebufconnect.WithCodecs(g.r))
		return mux
	}
	g.start(echoes)
	transport := connecthttp.NewTransport(g.http.Client(), g.http.URL, rebufconnect.WithCodecs(g.r), connecthttp.WithHTTPGet())
	// A dynamic message has no table, and so takes the codec's general path.
	reply := dynamicpb.NewMessage(new(blob).ProtoReflect().Descriptor())
	if err := rebufconnect.NewClient(g.r, transport).CallUnary(t.Context(), spec, newBlob(1, 2000), reply); err != nil {
		t.Fatal(err)
	}
	want := newBlob(1, 2000)
	want.Note = http.MethodGet
	if !proto.Equal(reply, want) {
		t.Error("the reply differs, or the call was no GET")
	}

	echoed := new(blob)
	err := rebufconnect.NewClient(g.r, transport).CallUnary(t.Context(), connect.Spec{Procedure: spec.Procedure}, reply, echoed)
	if err != nil || !intact(echoed) {
		t.Errorf("a dynamic request came back changed, with error %v", err)
	}
}

type countingCodec struct {
	connect.Codec
	decoded *atomic.Int32
}

func (c countingCodec) UnmarshalRead(ctx context.Context, src io.Reader, msg any) error {
	c.decoded.Add(1)
	return c.Codec.UnmarshalRead(ctx, src, msg)
}

func TestOwnCodecsStayInUse(t *testing.T) {
	for _, own := range []connect.Codec{connectproto.NewBinaryCodec(), connectproto.NewJSONCodec()} {
		g := newRig(t, rebuf.WithScopes(scoped...))
		counting := countingCodec{own, new(atomic.Int32)}
		g.options = []connecthttp.Option{rebufconnect.WithCodecs(g.r, counting), connecthttp.WithSendCodec(own.Name())}
		g.start(echoes)
		g.check("a reply", must(g.Call(t.Context(), newBlob(1, payloadSize))))
		if decoded := counting.decoded.Load(); decoded != 2 {
			t.Errorf("the %s codec decoded %d messages, want 2", own.Name(), decoded)
		}
	}
}

func TestWithoutCodec(t *testing.T) {
	g := newRig(t, rebuf.WithScopes(scoped...), rebuf.WithoutCodec())
	g.start(echoes)
	g.callEachKind(payloadSize)
	if borrowed := g.stats(callProcedure).LiftedBytes; borrowed != 0 {
		t.Errorf("%d bytes were borrowed, want Connect's codec to have had them", borrowed)
	}
}

func TestGRPCGoClient(t *testing.T) {
	g := newRig(t, rebuf.WithMessageScopes(scoped...))
	g.start(echoes)
	options := append(g.r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	conn := must(grpc.NewClient(strings.TrimPrefix(g.http.URL, "http://"), options...))
	defer conn.Close()
	ctx, scope := g.r.NewScope(t.Context())
	g.check("a reply", must(testpb.NewBlobsClient(conn).Call(ctx, newBlob(1, payloadSize))))
	scope.Close()
	g.settle()
	if stats := g.stats(callProcedure); stats.RecycledBytes/payloadSize != 2 {
		t.Errorf("%+v, want the request and the reply recycled", stats)
	}
}

// A namingStream looks at a message's type before it is received, which leaves the struct not all zero.
type namingStream struct{ connect.ServerStream }

func (s namingStream) Receive(m any) error {
	_ = proto.MessageName(m.(proto.Message))
	return s.ServerStream.Receive(m)
}

// The inner call has a CallInfo of its own, which says nothing of the stream.
func TestForwardedCallKeepsWhatItHasDecoded(t *testing.T) {
	for _, procedure := range []string{callProcedure, otherProcedure} {
		g := newRig(t, rebuf.WithScopes(callProcedure))
		inner := rebufconnect.NewServer(g.r, func(next connect.ServerFunc) connect.ServerFunc {
			return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
				return next(ctx, spec, namingStream{stream})
			}
		})
		pbconnect.RegisterBlobsHandler(inner, echoes)
		g.serverInterceptors = append(g.serverInterceptors, func(connect.ServerFunc) connect.ServerFunc {
			return func(ctx context.Context, _ connect.Spec, stream connect.ServerStream) error {
				return inner.Call(ctx, procedure, nil, stream)
			}
		})
		g.start(service{})
		g.check("a forwarded request", must(g.Other(t.Context(), newBlob(1, payloadSize))))
	}
}

func TestBulkAllocationCoversUnnamedProcedures(t *testing.T) {
	testutil.SkipAllocationTest(t)
	req := &blob{Parts: slices.Repeat([]*blob{newBlob(1, 20)}, 500)}
	allocations := func(opts ...rebuf.Option) float64 {
		g := newRig(t, opts...)
		g.start(echoes)
		return testing.AllocsPerRun(10, func() { g.check("a part", must(g.Other(t.Context(), req)).GetParts()[499]) })
	}
	if exact, bulk := allocations(), allocations(rebuf.WithBulkAllocation()); bulk > exact/3 {
		t.Errorf("%v allocations in bulk, and %v exact", bulk, exact)
	}
}
