package shapes

import (
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
)

// With no scope, these call nothing of rebuf's, so that the baseline pays nothing for it.

func newIn[T any](s *rebuf.Scope) *T {
	if s == nil {
		return new(T)
	}
	return rebuf.NewIn[T](s)
}

func makeIn[T any](s *rebuf.Scope, n int) []T {
	switch {
	case n == 0:
		return nil
	case s == nil:
		return make([]T, n)
	}
	return rebuf.MakeIn[T](s, n)
}

func copyIn(s *rebuf.Scope, b []byte) []byte {
	if s == nil {
		return append([]byte(nil), b...)
	}
	return append(rebuf.MakeIn[byte](s, len(b))[:0], b...)
}

// buildList returns a new message for each of from, which fill has filled in.
func buildList[T any](s *rebuf.Scope, from []*T, fill func(s *rebuf.Scope, to, from *T)) []*T {
	list := makeIn[*T](s, len(from))
	for i := range list {
		list[i] = newIn[T](s)
		fill(s, list[i], from[i])
	}
	return list
}

func buildRange(s *rebuf.Scope, m proto.Message) proto.Message {
	from, reply := m.(*etcdserverpb.RangeResponse), newIn[etcdserverpb.RangeResponse](s)
	reply.Header, reply.Count = from.Header, from.Count
	reply.Kvs = buildList(s, from.Kvs, func(s *rebuf.Scope, to, from *mvccpb.KeyValue) {
		to.Key, to.Value = copyIn(s, from.Key), copyIn(s, from.Value)
		to.CreateRevision, to.ModRevision, to.Version = from.CreateRevision, from.ModRevision, from.Version
	})
	return reply
}

func buildTraces(s *rebuf.Scope, m proto.Message) proto.Message {
	data := newIn[tracepb.TracesData](s)
	data.ResourceSpans = buildList(s, m.(*tracepb.TracesData).ResourceSpans, func(s *rebuf.Scope, to, from *tracepb.ResourceSpans) {
		to.Resource, to.SchemaUrl = newIn[resourcepb.Resource](s), from.SchemaUrl
		to.Resource.Attributes = buildList(s, from.Resource.Attributes, fillAttribute)
		to.ScopeSpans = buildList(s, from.ScopeSpans, func(s *rebuf.Scope, to, from *tracepb.ScopeSpans) {
			to.Scope, to.Spans = from.Scope, buildList(s, from.Spans, fillSpan)
		})
	})
	return data
}

func fillSpan(s *rebuf.Scope, to, from *tracepb.Span) {
	to.TraceId, to.SpanId, to.ParentSpanId = copyIn(s, from.TraceId), copyIn(s, from.SpanId), copyIn(s, from.ParentSpanId)
	to.Name, to.Kind, to.Flags = from.Name, from.Kind, from.Flags
	to.StartTimeUnixNano, to.EndTimeUnixNano = from.StartTimeUnixNano, from.EndTimeUnixNano
	to.Attributes = buildList(s, from.Attributes, fillAttribute)
	to.Events = buildList(s, from.Events, func(s *rebuf.Scope, to, from *tracepb.Span_Event) {
		to.Name, to.TimeUnixNano, to.Attributes = from.Name, from.TimeUnixNano, buildList(s, from.Attributes, fillAttribute)
	})
	to.Status = newIn[tracepb.Status](s)
	to.Status.Code, to.Status.Message = from.Status.GetCode(), from.Status.GetMessage()
}

func fillAttribute(s *rebuf.Scope, to, from *commonpb.KeyValue) {
	to.Key, to.Value = from.Key, newIn[commonpb.AnyValue](s)
	fillValue(s, to.Value, from.Value)
}

func fillValue(s *rebuf.Scope, to, from *commonpb.AnyValue) {
	switch v := from.Value.(type) {
	case *commonpb.AnyValue_StringValue:
		to.Value = copyOf(s, v)
	case *commonpb.AnyValue_IntValue:
		to.Value = copyOf(s, v)
	case *commonpb.AnyValue_BoolValue:
		to.Value = copyOf(s, v)
	case *commonpb.AnyValue_DoubleValue:
		to.Value = copyOf(s, v)
	case *commonpb.AnyValue_ArrayValue:
		wrapper := newIn[commonpb.AnyValue_ArrayValue](s)
		wrapper.ArrayValue = newIn[commonpb.ArrayValue](s)
		wrapper.ArrayValue.Values = buildList(s, v.ArrayValue.Values, fillValue)
		to.Value = wrapper
	}
}

func copyOf[T any](s *rebuf.Scope, from *T) *T {
	to := newIn[T](s)
	*to = *from
	return to
}
