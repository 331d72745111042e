package codec

import (
	"reflect"
	"sync/atomic"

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
	responders       responders
	decoded, encoded sizes
	// serving means that a server has used the Engine's forced codec, which then takes all its calls.
	serving atomic.Bool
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
// could lend to it. It reports whether the Engine saw v arrive.
func (e *Engine) CountReceived(v any, m *survey.Method) (_ survey.Saving, decoded bool) {
	size, decoded := e.surveyed.decoded.take(v)
	if !decoded {
		size = e.Measure(v, m.ReceivedPayloads)
	}
	m.ReceivedMessages.Add(1)
	m.Received.Add(size)

	saving := survey.Saving{Payload: size.PayloadBytes, Message: size.PayloadBytes}
	if rest := size.Bytes - size.PayloadBytes; rest > size.PayloadBytes/negligibleShare {
		saving.Message += m.Parts.Estimate(rest, func() int { return e.inspect(v, e.coder.PartBytes) })
	}
	return saving, decoded
}

// noteDecoded leaves the size of v, just decoded from data, for CountReceived. P may be nil.
func (c *Codec) noteDecoded(data mem.BufferSlice, v any, p *payload.Plan) {
	if c.role == Server && !c.surveyed.serving.Load() {
		c.surveyed.serving.Store(true)
	}
	c.surveyed.decoded.put(v, c.sizeOf(data, v, p))
}

// Serving reports whether the Engine is a server's codec, for every call.
func (e *Engine) Serving() bool { return e.surveyed.serving.Load() }

// CountWhenEncoded has the next encoding of v, a unary response, counted in flow. No interceptor
// runs after that, and one that is never encoded was not sent.
func (e *Engine) CountWhenEncoded(v any, flow *survey.Flow) { e.surveyed.responders.put(v, flow) }

// LeaveUncounted keeps a server's next encoding of v from passing for a unary response's.
func (e *Engine) LeaveUncounted(v any) {
	if e.surveyed.responders.mayHave(v) {
		e.surveyed.responders.put(v, nil)
	}
}

// EncodedSize describes v, which a stream or a client has just tried to send, if the Engine encoded it.
func (e *Engine) EncodedSize(v any) (_ survey.Size, encoded bool) { return e.surveyed.encoded.take(v) }

// noteEncoded counts v, just encoded as data, or else leaves its size for EncodedSize. P may be nil.
func (c *Codec) noteEncoded(data mem.BufferSlice, v any, p *payload.Plan) {
	size := c.sizeOf(data, v, p)
	if flow := c.responderOf(v); flow != nil {
		flow.Add(size)
	} else {
		c.surveyed.encoded.put(v, size)
	}
}

// responderOf returns where to count v, or nil if it is no unary response.
func (c *Codec) responderOf(v any) *survey.Flow {
	if c.role == Client || !c.surveyed.responders.mayHave(v) {
		return nil
	}
	flow, found := c.surveyed.responders.take(v)
	if !found && c.role == Server { // the other roles also encode for strangers
		return c.surveyed.responders.guess(v)
	}
	return flow
}

// Measure describes a message whose encoding was not seen. The estimator gives its payloads.
func (e *Engine) Measure(v any, estimator *survey.Estimator) survey.Size {
	p := e.coder.PlanOf(v)
	if p.Foreign() {
		return survey.Size{Bytes: foreignSize(v)}
	}
	size := proto.Size(v.(proto.Message))
	if !e.coder.MayHoldPayload(size, p) {
		return survey.Size{Bytes: size}
	}
	payloads := estimator.Estimate(size, func() int { return e.inspect(v, e.coder.PayloadBytes) })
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
