// Package codec is gRPC's view of package payload: the CodecV2 in each of its roles,
// the hand-over to other codecs, and the links from messages to their calls.
//
// gRPC gives a codec no context, so all that it has in common with an interceptor
// is the address of a message. Each kind of link is a table of those:
//
//   - receivers: a stream's message or a unary reply, while gRPC receives it;
//   - requests: a unary request, from its decoding until its call collects it;
//   - responses: a unary response, from its handler's return until it is encoded;
//   - senders: any message that is about to be encoded, for statistics.
//
// A survey has three more, for the size of each message, and a dry run one for its samples.
package codec

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/check/sample"
	"github.com/rebuf/rebuf/internal/payload"
)

// Config holds an Engine's settings.
type Config struct {
	payload.Config
	Lends   bool           // whether any scope will borrow from it
	Surveys bool           // whether to note the size of each message
	DryRun  *sample.DryRun // nil if there is no dry run
}

// An Engine is the state that one Recycler's codecs share.
type Engine struct {
	heap     *block.Heap
	coder    *payload.Coder
	links    *links       // nil without scopes
	surveyed *surveyLinks // nil without a survey
	dryRun   *dryRun      // nil without one
	// asked means that the Recycler has an option which needs its codec.
	asked     bool
	notices   notices
	delegated block.Counter
}

// links are the tables of the package comment.
type links struct {
	receivers table[receiver]
	requests  requests
	responses table[response]
	senders   marks
}

// NewEngine returns an Engine.
func NewEngine(c Config) *Engine {
	e := &Engine{heap: c.Heap, coder: payload.New(c.Config)}
	e.asked = c.Lends || c.Threshold != 0 || c.VTProto
	c.Heap.Decoder = e.coder
	if c.Lends {
		e.links = new(links)
	}
	if c.Surveys {
		e.surveyed = new(surveyLinks)
	}
	if c.DryRun != nil {
		e.dryRun = newDryRun(c.DryRun, c.Config)
	}
	return e
}

// Heap returns the source of what the Engine lends.
func (e *Engine) Heap() *block.Heap { return e.heap }

// Native reports whether the Engine encodes v itself.
func (e *Engine) Native(v any) bool { return !e.coder.PlanOf(v).Foreign() }

// IdleArenaBytes returns the memory of the arenas that wait for reuse.
func (e *Engine) IdleArenaBytes() int64 { return e.coder.IdleArenaBytes() }

// Delegated returns how many messages have gone to another codec.
func (e *Engine) Delegated() uint64 { return uint64(e.delegated.Load()) }

// A Role is where a Codec is plugged in.
type Role int

const (
	// Anywhere is a codec in the application's hands.
	Anywhere Role = iota
	// Installed is registered in place of the codec that it delegates to.
	Installed
	// Client is forced on client calls. It has no name, since gRPC would add
	// one to the content type.
	Client
	// Server is forced on a server.
	Server
	// Copying is behind a Copier, and so unknown to gRPC.
	Copying
)

// A Codec is an encoding.CodecV2.
type Codec struct {
	*Engine
	role     Role
	delegate delegate
}

// Codec returns a new Codec.
func (e *Engine) Codec(role Role) *Codec {
	c := &Codec{Engine: e, role: role, delegate: delegate{earlier: Registered()}}
	if role == Installed {
		e.noteReplaced(c.delegate.earlier)
	}
	return c
}

// IsForced reports whether c is a Codec that a client interceptor of rebuf's has forced.
func IsForced(c encoding.CodecV2) bool {
	ours, ok := withoutStream(c).(*Codec)
	return ok && ours.role == Client
}

// HasForced reports whether a client interceptor of this Engine's has forced c.
func (e *Engine) HasForced(c encoding.CodecV2) bool {
	switch c := withoutStream(c).(type) {
	case *Codec:
		return c.role == Client && c.Engine == e
	case guard:
		return c.engine == e
	}
	return false
}

func withoutStream(c encoding.CodecV2) encoding.CodecV2 {
	if stream, ok := c.(*streamCodec); ok {
		return stream.CodecV2
	}
	return c
}

// Name returns the content subtype.
func (c *Codec) Name() string {
	if c.role == Client {
		return ""
	}
	return Name
}

// planOf returns v's Plan, or nil if v must go to the application's codec.
func (c *Codec) planOf(v any) *payload.Plan {
	if c.heap.Off() || c.standsAside() {
		return nil
	}
	if p := c.coder.PlanOf(v); !p.Foreign() {
		return p
	}
	return nil
}

// Marshal encodes v, which it only reads. The caller frees the result.
func (c *Codec) Marshal(v any) (mem.BufferSlice, error) {
	p := c.planOf(v)
	pieces, err := c.marshal(v, p)
	if err == nil && c.surveyed != nil && !c.heap.Off() {
		c.noteEncoded(pieces, v, p)
	}
	// Any client stream may be using an installed codec, which cannot tell them apart.
	if c.role == Installed && messageHeader+pieces.Len() <= DefaultRetryBuffer {
		c.copyWrapped(pieces)
	}
	return pieces, err
}

func (c *Codec) marshal(v any, p *payload.Plan) (mem.BufferSlice, error) {
	if p == nil {
		return c.marshalForeign(v)
	}
	m := v.(proto.Message)
	var method *block.Method
	pieces, shared, err := c.coder.Encode(m, p, func(size int) { method = c.senderOf(m, size) })
	if method != nil {
		method.Copied.Add(pieces.Len() - shared)
		if shared > 0 {
			method.Shared.Add(shared)
		}
	}
	return pieces, err
}

// Sending has the next encoding of v counted for a scoped method.
func (e *Engine) Sending(v any, method *block.Method) { e.links.senders.put(v, method) }

// senderOf returns the method of the scoped call that is sending m, or nil.
func (e *Engine) senderOf(m proto.Message, size int) *block.Method {
	if e.links == nil {
		return nil
	}
	method := e.links.senders.take(m)
	if response, found := e.links.responses.remove(m); found {
		return response.call.Encoding(size)
	}
	return method
}

// Unmarshal decodes data into v, which keeps no reference to data.
func (c *Codec) Unmarshal(data mem.BufferSlice, v any) error {
	return c.unmarshal(data, v, c.planOf(v))
}

func (c *Codec) unmarshal(data mem.BufferSlice, v any, p *payload.Plan) error {
	var err error
	switch {
	case p == nil:
		c.forgetRequest(v)
		err = c.foreign().Unmarshal(data, v)
	case c.dryRun != nil && c.choosesForDryRun(v.(proto.Message), p):
		err = c.decodeForDryRun(data, v.(proto.Message), p)
	case c.links != nil:
		err = c.decodeLending(data, v.(proto.Message), p)
	default:
		err = c.coder.Decode(data, v.(proto.Message), p, nil)
	}
	if err != nil && c.role == Server {
		c.noteBadMessage(err)
	}
	if err == nil && c.surveyed != nil && !c.heap.Off() {
		c.noteDecoded(data, v, p)
	}
	return err
}

// mayDecodeRequests reports whether c may be given a unary request that no interceptor expects yet.
func (c *Codec) mayDecodeRequests() bool { return c.role != Client && c.role != Copying }

// decodeLending decodes into borrowed memory if a scope may want m.
func (c *Codec) decodeLending(data mem.BufferSlice, m proto.Message, p *payload.Plan) error {
	c.forgetRequest(m)
	lending, expected := c.links.noteDecoding(m)
	if !expected && c.mayDecodeRequests() {
		lending = c.links.requests.lending(p.NameOf(m))
	}
	var lent Request
	var err error
	switch {
	case lending == LendWhole:
		lent.Whole, err = c.coder.DecodeWhole(data, m, p, &lent.Memory)
	case lending == LendPayloads && c.coder.MayHoldPayload(data.Len(), p):
		err = c.coder.Decode(data, m, p, &lent.Memory)
	default:
		return c.coder.Decode(data, m, p, nil)
	}
	switch {
	case expected:
		c.links.deliver(m, lent.Memory)
	case lent.Whole || !lent.Memory.Empty():
		c.links.requests.lent.put(m, lent)
	}
	return err
}
