package marshallers

import (
	"fmt"
	"runtime/debug"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/encoding"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

// traceExport returns about 500 KiB of spans, in groups of the given size.
// TracesData is an export request by another name.
func traceExport(spansPerResource int) *tracepb.TracesData {
	export := new(tracepb.TracesData)
	var scope *tracepb.ScopeSpans
	for i := range 2150 {
		if i%spansPerResource == 0 {
			scope = &tracepb.ScopeSpans{Scope: &commonpb.InstrumentationScope{Name: "example.com/server"}}
			export.ResourceSpans = append(export.ResourceSpans, &tracepb.ResourceSpans{ScopeSpans: []*tracepb.ScopeSpans{scope}})
		}
		span := &tracepb.Span{
			TraceId: testutil.Pattern(i/10, 16), SpanId: testutil.Pattern(i, 8), ParentSpanId: testutil.Pattern(i-1, 8),
			Name: "GET /v1/blobs/{name}", Kind: tracepb.Span_SPAN_KIND_SERVER, StartTimeUnixNano: 1e18, EndTimeUnixNano: 1e18 + 1,
		}
		for key := range 5 {
			span.Attributes = append(span.Attributes, &commonpb.KeyValue{
				Key: fmt.Sprint("attribute.", key), Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: "a usual value"}},
			})
		}
		scope.Spans = append(scope.Spans, span)
	}
	return export
}

// codecWithFrozenMemory returns a codec that has reason to look for payloads.
func codecWithFrozenMemory(t testing.TB) encoding.CodecV2 {
	r := rebuf.New()
	buf := r.NewBuffer(1 << 20)
	buf.Freeze()
	t.Cleanup(buf.Release)
	return r.Codec()
}

func roundTrips(t testing.TB, export *tracepb.TracesData) map[string]func(encoding.CodecV2) {
	encoded, err := proto.Marshal(export)
	if err != nil || len(encoded) < 490<<10 || len(encoded) > 560<<10 {
		t.Fatalf("the export has %d bytes (%v)", len(encoded), err)
	}
	frames := testutil.Frames(encoded)
	return map[string]func(encoding.CodecV2){
		"encode": func(c encoding.CodecV2) {
			pieces, err := c.Marshal(export)
			if err != nil || pieces.Len() != len(encoded) {
				t.Fatalf("encoded %d bytes (%v)", pieces.Len(), err)
			}
			pieces.Free()
		},
		"decode": func(c encoding.CodecV2) {
			if err := c.Unmarshal(frames, new(tracepb.TracesData)); err != nil {
				t.Fatal(err)
			}
		},
	}
}

func TestTraceExportAllocatesNoMoreThanStock(t *testing.T) {
	testutil.SkipAllocationTest(t)
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection empties both codecs' pools
	codec := codecWithFrozenMemory(t)
	for _, spansPerResource := range []int{25, 2150} {
		for name, run := range roundTrips(t, traceExport(spansPerResource)) {
			ours := testing.AllocsPerRun(10, func() { run(codec) })
			if stock := testing.AllocsPerRun(10, func() { run(stock) }); ours > stock {
				t.Errorf("%s: %v allocations, against %v", name, ours, stock)
			}
		}
	}
}

func BenchmarkTraceExport(b *testing.B) {
	ours, ops := codecWithFrozenMemory(b), roundTrips(b, traceExport(25))
	for _, op := range []string{"encode", "decode"} {
		for i, codec := range []encoding.CodecV2{stock, ours} {
			b.Run(fmt.Sprintf("op=%s/codec=%s", op, []string{"stock", "rebuf"}[i]), func(b *testing.B) {
				b.ReportAllocs()
				ops[op](codec) // fills the caches
				for b.Loop() {
					ops[op](codec)
				}
			})
		}
	}
}
