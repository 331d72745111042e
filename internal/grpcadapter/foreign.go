package grpcadapter

import (
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/parts"
)

// This file hands values to the application's codec: foreign ones, and all others while the kill
// switch has everything off.

// protoName is the content subtype of protobuf.
const protoName = grpcproto.Name

// Registered returns the codec that gRPC would use for protobuf now.
func Registered() encoding.CodecV2 {
	if v1 := encoding.GetCodec(protoName); v1 != nil {
		return bridge{v1}
	}
	return encoding.GetCodecV2(protoName)
}

// A bridge adapts a codec from before CodecV2. As under gRPC, that gets a copy of its input, which
// it may keep.
type bridge struct{ encoding.Codec }

func (b bridge) Marshal(v any) (mem.BufferSlice, error) {
	data, err := b.Codec.Marshal(v)
	if err != nil {
		return nil, err
	}
	return mem.BufferSlice{mem.SliceBuffer(data)}, nil
}

func (b bridge) Unmarshal(data mem.BufferSlice, v any) error {
	return b.Codec.Unmarshal(data.Materialize(), v)
}

// foreign returns the registered codec. If that is c, or hands what it does not know on
// to c, it returns the earlier one instead.
func (c *codec) foreign() encoding.CodecV2 {
	c.recycler.Delegated.Add(1)
	c.chooseOnce.Do(func() {
		c.delegate = Registered()
		if c.role == installedRole || c.role == anywhereRole && c.isBehind(c.delegate) {
			c.delegate = c.earlier
		}
	})
	return c.delegate
}

func (c *codec) marshalForeign(v any) (mem.BufferSlice, error) {
	if p, isProbe := v.(probe); isProbe {
		if p.reach(c) {
			return c.earlier.Marshal(v)
		}
		return nil, nil
	}
	pieces, err := c.foreign().Marshal(v)
	if err != nil || !block.AnyLent() {
		return pieces, err
	}
	sharesWraps := core.NoteEncoding(v, pieces.Len()).SharesWraps || c.role == serverRole
	counted := make(mem.BufferSlice, len(pieces))
	for i, piece := range pieces {
		counted[i] = c.countPiece(piece, sharesWraps)
	}
	return counted, nil
}

// countPiece takes over another codec's piece, and returns one that gRPC can keep. A pass-through
// codec returns the caller's own bytes, uncounted, which may be recycled as soon as Send returns.
func (c *codec) countPiece(piece mem.Buffer, sharesWraps bool) mem.Buffer {
	data := piece.ReadOnlyData()
	if len(data) == 0 || !parts.IsLent(address.OfBytes(data)) {
		return piece
	}
	counted := block.Share(data, sharesWraps)
	if counted == nil {
		counted = c.recycler.Heap.Copy(data)
	}
	piece.Free()
	return counted
}

// A probe is a value that notes which codecs of ours it reaches. A codec may hand
// on only messages, or only other values, so there is a probe of each kind.
type probe interface{ reach(*codec) (first bool) }

type plainProbe map[*codec]bool

type messageProbe struct {
	emptypb.Empty
	plainProbe
}

func (p plainProbe) reach(c *codec) bool {
	first := !p[c]
	p[c] = true
	return first
}

func (c *codec) isBehind(other encoding.CodecV2) bool {
	reached := make(plainProbe)
	for _, p := range []probe{reached, &messageProbe{plainProbe: reached}} {
		func() {
			defer func() { _ = recover() }() // a codec that insists on its own types hands nothing on
			if pieces, err := other.Marshal(p); err == nil {
				pieces.Free()
			}
		}()
	}
	return reached[c]
}
