package codec

import (
	"sync"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Name is the content subtype of protobuf.
const Name = grpcproto.Name

// Registered returns the codec that gRPC would use for protobuf now.
func Registered() encoding.CodecV2 {
	if v1 := encoding.GetCodec(Name); v1 != nil {
		return bridge{v1}
	}
	return encoding.GetCodecV2(Name)
}

// A bridge adapts a first-generation codec. As under gRPC, that gets a copy of
// its input, which it may keep.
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

// A delegate is the application's codec, for foreign values.
type delegate struct {
	earlier encoding.CodecV2 // what was registered when this Codec was made
	once    sync.Once
	chosen  encoding.CodecV2
}

// foreign returns the codec that is registered at the first call, by when every
// init has run. If that is c, or hands what it does not know on to c, it returns
// the earlier one instead.
func (c *Codec) foreign() encoding.CodecV2 {
	c.delegated.Add(1)
	d := &c.delegate
	d.once.Do(func() {
		if d.chosen = Registered(); c.isBehind(d.chosen) {
			d.chosen = d.earlier
		}
	})
	return d.chosen
}

// A probe is a valid empty message that notes which codecs of ours it reaches.
type probe struct {
	emptypb.Empty
	reached map[*Codec]bool
}

func (c *Codec) isBehind(other encoding.CodecV2) (behind bool) {
	p := &probe{reached: make(map[*Codec]bool)}
	defer func() {
		_ = recover() // a codec that insists on its own types hands nothing on
		behind = p.reached[c]
	}()
	if pieces, err := other.Marshal(p); err == nil {
		pieces.Free()
	}
	return false
}

func (c *Codec) marshalForeign(v any) (mem.BufferSlice, error) {
	if p, ok := v.(*probe); ok {
		p.reached[c] = true
		return nil, nil
	}
	pieces, err := c.foreign().Marshal(v)
	if err != nil || !c.heap.HasLent() {
		return pieces, err
	}
	// A pass-through codec returns the caller's own bytes, uncounted. They may
	// be ours, and be recycled as soon as Send returns.
	counted := make(mem.BufferSlice, len(pieces))
	for i, piece := range pieces {
		counted[i] = piece
		if data, uncounted := piece.(mem.SliceBuffer); uncounted {
			if counted[i] = c.heap.Find(data).Piece(nil); counted[i] == nil {
				counted[i] = mem.Copy(data, c.heap)
			}
		}
	}
	return counted, nil
}
