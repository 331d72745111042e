package codec

import (
	"reflect"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/payload"
	"github.com/rebuf/rebuf/internal/survey"
)

// A survey needs each message's method, which interceptors know, and its size, which a codec
// knows. A stats handler is told both, but gRPC's work for one costs several times what a
// survey may. So the two ends meet here. Where they miss each other, as when a call has
// another codec, the message is measured instead, which is slower.

// surveyLinks are the Engine's tables for that.
type surveyLinks struct {
	decoded sizes
	sending marks[survey.Flow]
}

// negligibleShare is how many times larger than the rest of a message its payloads must be,
// for that rest to be left out of what a scope would save.
const negligibleShare = 256

// sizeOf describes data, which is v's encoding. P is v's Plan, or nil if the caller has none.
func (e *Engine) sizeOf(data mem.BufferSlice, v any, p *payload.Plan) survey.Size {
	if p == nil {
		p = e.coder.PlanOf(v)
	}
	size := survey.Size{Bytes: data.Len()}
	if !p.Foreign() {
		size.PayloadBytes = e.coder.PayloadBytes(data, size.Bytes, v.(proto.Message), p)
	}
	return size
}

// CountReceived counts v, which a call of m has just received, and returns what a scope
// could lend to it. It reports whether the Engine saw v arrive, and so is the call's codec.
func (e *Engine) CountReceived(v any, m *survey.Method) (_ survey.Saving, decoded bool) {
	size, decoded := e.surveyed.decoded.take(v)
	if !decoded {
		size = e.measure(v, &m.Received)
	}
	m.ReceivedMessages.Add(1)
	m.Received.Add(size)

	saving := survey.Saving{Payload: size.PayloadBytes, Message: size.PayloadBytes}
	if rest := size.Bytes - size.PayloadBytes; rest > size.PayloadBytes/negligibleShare {
		saving.Message += m.Parts.Estimate(rest, func() int { return e.inspect(v, e.coder.PartBytes) })
	}
	return saving, decoded
}

// CountWhenEncoded has the next encoding of v counted in flow.
func (e *Engine) CountWhenEncoded(v any, flow *survey.Flow) {
	if flow.HasMissed() {
		// Its messages may never reach the codec, as when an interceptor replaces them.
		e.CountNow(v, flow)
		return
	}
	displaced := e.surveyed.sending.put(v, flow)
	if displaced != nil {
		displaced.Miss()
	}
}

// Uncounted ends a CountWhenEncoded, and reports whether v is still to be counted.
func (e *Engine) Uncounted(v any) bool { return e.surveyed.sending.take(v) != nil }

// CountNow counts v, which is being sent, without waiting for an encoding.
func (e *Engine) CountNow(v any, flow *survey.Flow) { flow.AddWithMissed(e.measure(v, flow)) }

// noteEncoded counts v, just encoded as data, if CountWhenEncoded asked for that. P may be nil.
func (e *Engine) noteEncoded(data mem.BufferSlice, v any, p *payload.Plan) {
	flow := e.surveyed.sending.take(v)
	if flow != nil {
		flow.Add(e.sizeOf(data, v, p))
	}
}

// measure describes a message of flow whose encoding was not seen.
func (e *Engine) measure(v any, flow *survey.Flow) survey.Size {
	p := e.coder.PlanOf(v)
	if p.Foreign() {
		return survey.Size{Bytes: foreignSize(v)}
	}
	size := proto.Size(v.(proto.Message))
	if !e.coder.MayHoldPayload(size, p) {
		return survey.Size{Bytes: size}
	}
	payloads := flow.Payloads.Estimate(size, func() int { return e.inspect(v, e.coder.PayloadBytes) })
	return survey.Size{Bytes: size, PayloadBytes: payloads}
}

// foreignSize returns the size of a value's encoding, or 0 if the value cannot tell.
func foreignSize(v any) int {
	if value := reflect.ValueOf(v); value.Kind() == reflect.Pointer && value.IsNil() {
		return 0
	}
	switch v := v.(type) {
	case proto.Message:
		return proto.Size(v)
	case interface{ Size() int }: // gogo's
		return v.Size()
	case interface{ SizeProto() int }: // OpenTelemetry's pdata
		return v.SizeProto()
	case []byte:
		return len(v)
	case *[]byte:
		return len(*v)
	}
	return 0
}

// inspect encodes v, which it only reads, and returns what count finds. That is 0 for a foreign value.
func (e *Engine) inspect(v any, count func(mem.BufferSlice, int, proto.Message, *payload.Plan) int) int {
	p := e.coder.PlanOf(v)
	if p.Foreign() {
		return 0
	}
	m := v.(proto.Message)
	data, _, err := e.coder.Encode(m, p, func(int) {})
	if err != nil {
		return 0
	}
	defer data.Free()
	return count(data, data.Len(), m, p)
}
