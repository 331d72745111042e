package trial

import (
	"context"
	"slices"
	"time"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/bench/internal/benchpb"
)

// A message is whatever a contender's codec encodes and decodes. gRPC passes
// these as any.
type message = any

// A style is how a contender's application code gets and gives up memory.
type style interface {
	// newComposer serves a goroutine that sends many messages in turn.
	newComposer() composer
	// respond builds a unary response, which the handler never sees again.
	respond(ctx context.Context, s stamp, d draft) message
	// blank returns a message to receive into, any number of times.
	blank() message
	// consume checks what msg received; its payload is not used afterwards.
	consume(msg message, want *catalog) (stamp, error)
	// discard ends the use of a message that came from blank.
	discard(msg message)
}

// A composer builds one outgoing message at a time.
type composer interface {
	// compose returns a message with d's payload, valid until sent.
	compose(s stamp, d draft) message
	// sent is called once gRPC has encoded the message, or refused it.
	sent()
}

// fill makes msg carry s, and writes d in payload.
func fill(msg *benchpb.Message, s stamp, payload []byte, d draft) *benchpb.Message {
	d.writeTo(payload)
	msg.Sequence, msg.SentNanos, msg.Payload = s.sequence, int64(s.sentAt), payload
	return msg
}

// resize returns buf with length n, reusing its memory if that is enough.
func resize(buf []byte, n int) []byte { return slices.Grow(buf[:0], n)[:n] }

// protoReceiver is the receiving half of the styles that use generated messages.
type protoReceiver struct{}

func (protoReceiver) blank() message  { return new(benchpb.Message) }
func (protoReceiver) discard(message) {}

func (protoReceiver) consume(msg message, want *catalog) (stamp, error) {
	m := msg.(*benchpb.Message)
	s := stamp{sequence: m.GetSequence(), sentAt: time.Duration(m.GetSentNanos())}
	return s, want.check(s, m.GetPayload())
}

// plainStyle is careful code for stock gRPC. It reuses memory wherever it can
// tell that gRPC has finished with it, which a unary handler cannot.
type plainStyle struct {
	protoReceiver
	allocate func(n int) []byte
}

func (plainStyle) newComposer() composer { return new(refillingComposer) }

func (p plainStyle) respond(_ context.Context, s stamp, d draft) message {
	return fill(new(benchpb.Message), s, p.allocate(d.size()), d)
}

// A refillingComposer reuses one message and one buffer, which the codec copies.
type refillingComposer struct {
	msg benchpb.Message
}

func (c *refillingComposer) compose(s stamp, d draft) message {
	return fill(&c.msg, s, resize(c.msg.Payload, d.size()), d)
}

func (*refillingComposer) sent() {}

// scopedStyle uses rebuf's scopes and buffers, which are sent by reference.
type scopedStyle struct {
	protoReceiver
	recycler *rebuf.Recycler
	// These are the zeroing calls, or the dirty ones.
	newBuffer func(*rebuf.Recycler, int) rebuf.Buffer
	alloc     func(*rebuf.Scope, int) []byte
}

func (st *scopedStyle) newComposer() composer { return &freezingComposer{style: st} }

func (st *scopedStyle) respond(ctx context.Context, s stamp, d draft) message {
	return fill(new(benchpb.Message), s, st.alloc(rebuf.ScopeFrom(ctx), d.size()), d)
}

// smallestReference is the size below which rebuf copies even a frozen payload.
const smallestReference = 16 << 10

// A freezingComposer fills a fresh Buffer for each message that can go by reference.
type freezingComposer struct {
	small refillingComposer
	style *scopedStyle
	msg   benchpb.Message
	buf   rebuf.Buffer // held from compose to sent; gRPC takes its own reference
}

func (c *freezingComposer) compose(s stamp, d draft) message {
	if d.size() < smallestReference {
		c.buf = rebuf.Buffer{}
		return c.small.compose(s, d)
	}
	c.buf = c.style.newBuffer(c.style.recycler, d.size())
	fill(&c.msg, s, c.buf.Bytes(), d)
	c.msg.Payload = c.buf.Freeze()
	return &c.msg
}

func (c *freezingComposer) sent() { c.buf.Release() }
