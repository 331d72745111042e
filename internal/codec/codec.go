// Package codec turns protobuf messages into gRPC's pieces and back, moving
// payloads (large bytes fields) as little as it can.
//
// It does not implement protobuf. In both directions it swaps each payload for
// a short placeholder, which gives a skeleton of the message, and has the
// protobuf library encode or decode that. Merging, presence, ordering, unknown
// fields and validation are therefore the library's own.
//
//   - Decoding scans the pieces for payloads, decodes the skeleton, and copies
//     each payload straight from the pieces to where its placeholder ended up.
//   - Encoding makes shallow copies of the messages on the way to each frozen
//     payload, encodes those, and sends the payloads between cuts of the result.
//
// Leaving a payload where it is, for the library to copy, is always correct.
// Both directions do so wherever looking further would cost more than the copy.
package codec

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/autopool"
	"github.com/rebuf/rebuf/internal/block"
)

// These apply when no threshold is set. Borrowing pays from a small size, as it
// spares the collector; a reference only once it is quicker than a copy.
const (
	defaultThreshold      = 1 << 10
	defaultShareThreshold = 16 << 10
)

// Config holds an Engine's settings.
type Config struct {
	Heap       *block.Heap
	Reclaim    *autopool.Bytes // for payloads outside scopes; may be nil
	Threshold  int             // the size from which a bytes field is a payload; 0 for the defaults
	VTProto    bool            // whether to use vtprotobuf's methods
	VTAliasing bool            // whether to use its aliasing decode outside scopes
	Lends      bool            // whether any scope will borrow from it
}

// An Engine is the state that one Recycler's codecs share.
type Engine struct {
	heap      *block.Heap
	reclaim   *autopool.Bytes
	threshold int
	// shareThreshold is the size from which a frozen payload is sent by reference.
	shareThreshold int
	plans          planCache
	loans          *loans // nil without scopes
	delegated      atomic.Uint64
}

// NewEngine returns an Engine.
func NewEngine(c Config) *Engine {
	e := &Engine{
		heap: c.Heap, reclaim: c.Reclaim,
		threshold: cmp.Or(c.Threshold, defaultThreshold), shareThreshold: max(cmp.Or(c.Threshold, defaultShareThreshold), block.MinPiece),
	}
	e.plans.vtProto, e.plans.vtAliasing = c.VTProto, c.VTAliasing
	if c.Lends {
		e.loans = new(loans)
	}
	return e
}

// Native reports whether the Engine encodes v itself.
func (e *Engine) Native(v any) bool { return !e.plans.of(v).foreign }

// Delegated returns how many messages have gone to another codec.
func (e *Engine) Delegated() uint64 { return e.delegated.Load() }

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
)

// A Codec is an encoding.CodecV2.
type Codec struct {
	*Engine
	role     Role
	delegate delegate
}

// Codec returns a new Codec.
func (e *Engine) Codec(role Role) *Codec {
	return &Codec{Engine: e, role: role, delegate: delegate{earlier: Registered()}}
}

// Name returns the content subtype.
func (c *Codec) Name() string {
	if c.role == Client {
		return ""
	}
	return Name
}

// Marshal encodes v, which it only reads. The caller frees the result.
func (c *Codec) Marshal(v any) (mem.BufferSlice, error) {
	p := c.plans.of(v)
	if p.foreign {
		return c.marshalForeign(v)
	}
	m := v.(proto.Message)
	if c.loans == nil {
		pieces, _, err := c.encode(m, p, nil)
		return pieces, err
	}
	return c.encodeScoped(m, p)
}

// Unmarshal decodes data into v, which keeps no reference to data.
func (c *Codec) Unmarshal(data mem.BufferSlice, v any) error {
	p := c.plans.of(v)
	var err error
	switch {
	case p.foreign:
		err = c.foreign().Unmarshal(data, v)
	case c.loans != nil && len(p.fields) > 0:
		err = c.decodeLending(data, v.(proto.Message), p)
	default:
		err = c.decode(data, v.(proto.Message), p, nil)
	}
	if err != nil && c.role == Server {
		return fmt.Errorf("%w (rebuf's codec reads every content subtype as protobuf; to serve others, use rebuf.WithoutCodec)", err)
	}
	return err
}
