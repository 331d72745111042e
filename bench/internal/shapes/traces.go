package shapes

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// tracesOf returns a maker of exports of about the given size, by the OpenTelemetry SDK.
// TracesData has the same fields as the collector's request.
func tracesOf(size int) func(*rand.Rand) proto.Message {
	const bytesPerRequest = 1015
	return func(random *rand.Rand) proto.Message {
		recorder := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder), sdktrace.WithIDGenerator(seededIDs{random}),
			sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithResource(resource.NewSchemaless(
				attribute.String("service.name", "checkout"), attribute.String("service.version", "1.42.0"),
				attribute.String("host.name", fmt.Sprintf("node-%d", random.IntN(100))), attribute.Int("process.pid", random.IntN(1<<15)))))
		for range size / bytesPerRequest {
			traceRequest(provider, random)
		}
		client := new(capturingClient)
		if err := otlptrace.NewUnstarted(client).ExportSpans(context.Background(), recorder.Ended()); err != nil {
			panic(err) // the client never fails
		}
		return &client.export
	}
}

// traceRequest records the spans of a web request that queries a database and calls a service.
func traceRequest(provider trace.TracerProvider, random *rand.Rand) {
	now := time.Unix(1_800_000_000, random.Int64N(1e12))
	later := func() trace.SpanEventOption {
		now = now.Add(time.Duration(random.IntN(1e7)))
		return trace.WithTimestamp(now)
	}
	route := pick(random, "/cart/{id}", "/orders/{id}", "/products/{id}/reviews")
	ctx, server := provider.Tracer("net/http").Start(context.Background(), "GET "+route, later(), trace.WithSpanKind(trace.SpanKindServer),
		trace.WithAttributes(
			attribute.String("http.request.method", "GET"), attribute.String("http.route", route),
			attribute.String("url.path", fmt.Sprintf("/orders/%d", random.IntN(1e9))), attribute.String("url.scheme", "https"),
			attribute.String("client.address", fmt.Sprintf("192.0.2.%d", random.IntN(256))), attribute.Int("client.port", random.IntN(1<<16)),
			attribute.String("user_agent.original", pick(random, "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/140.0", "curl/8.14.1")),
			attribute.Int("http.response.status_code", pick(random, 200, 200, 404)), attribute.String("enduser.id", fmt.Sprintf("%016x", random.Uint64()))))

	_, query := provider.Tracer("database/sql").Start(ctx, "SELECT orders", later(), trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(
			attribute.String("db.system.name", "postgresql"), attribute.String("db.namespace", "shop"), attribute.Bool("db.cached", random.IntN(2) == 0),
			attribute.String("db.query.text", "SELECT id, total, state FROM orders WHERE customer = $1 ORDER BY created DESC LIMIT 20"),
			attribute.Int("db.response.returned_rows", random.IntN(20))))
	if random.IntN(10) == 0 {
		query.RecordError(errors.New("the connection was reset"), later())
		query.SetStatus(codes.Error, "query failed")
	}
	query.End(later())

	_, call := provider.Tracer("grpc").Start(ctx, "shop.Pricing/Quote", later(), trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(
			attribute.String("rpc.system", "grpc"), attribute.String("rpc.method", "Quote"), attribute.Float64("quote.total", random.Float64()*500),
			attribute.StringSlice("quote.rules", []string{"base", pick(random, "member", "guest")})))
	for _, direction := range []string{"SENT", "RECEIVED"} {
		call.AddEvent("message", later(), trace.WithAttributes(attribute.String("message.type", direction), attribute.Int("message.id", 1)))
	}
	call.End(later())
	server.End(later())
}

type seededIDs struct{ random *rand.Rand }

func (s seededIDs) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], s.random.Uint64())
	binary.BigEndian.PutUint64(id[8:], s.random.Uint64())
	return id, s.NewSpanID(ctx, id)
}

func (s seededIDs) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], s.random.Uint64())
	return id
}

// A capturingClient keeps what the exporter would send.
type capturingClient struct{ export tracepb.TracesData }

func (*capturingClient) Start(context.Context) error { return nil }
func (*capturingClient) Stop(context.Context) error  { return nil }

func (c *capturingClient) UploadTraces(_ context.Context, spans []*tracepb.ResourceSpans) error {
	c.export.ResourceSpans = spans
	return nil
}
