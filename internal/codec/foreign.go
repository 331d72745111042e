package codec

import (
	"sync"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rebuf/rebuf/internal/block"
)

// Name is the content subtype of protobuf.
const Name = grpcproto.Name

// Registered returns the codec that gRPC would use for protobuf now.
func Registered() encoding.CodecV2 { return RegisteredAs(Name) }

// RegisteredAs returns the codec of a content subtype, or nil.
func RegisteredAs(subtype string) encoding.CodecV2 {
	if v1 := encoding.GetCodec(subtype); v1 != nil {
		return Bridge(v1, v1.Name())
	}
	return encoding.GetCodecV2(subtype)
}

// A FlatCodec is a codec from before CodecV2.
type FlatCodec interface {
	Marshal(v any) ([]byte, error)
	Unmarshal(data []byte, v any) error
}

// Bridge adapts a FlatCodec. As under gRPC, that gets a copy of its input, which
// it may keep.
func Bridge(flat FlatCodec, name string) encoding.CodecV2 { return bridge{flat, name} }

type bridge struct {
	flat FlatCodec
	name string
}

func (b bridge) Name() string { return b.name }

func (b bridge) Marshal(v any) (mem.BufferSlice, error) {
	data, err := b.flat.Marshal(v)
	if err != nil {
		return nil, err
	}
	return mem.BufferSlice{mem.SliceBuffer(data)}, nil
}

func (b bridge) Unmarshal(data mem.BufferSlice, v any) error {
	return b.flat.Unmarshal(data.Materialize(), v)
}

// Guard makes another codec safe for our memory. A pass-through codec returns the
// caller's own bytes, uncounted, which may be recycled as soon as Send returns.
func (e *Engine) Guard(other encoding.CodecV2) encoding.CodecV2 { return guard{other, e} }

type guard struct {
	encoding.CodecV2
	engine *Engine
}

func (g guard) Marshal(v any) (mem.BufferSlice, error) {
	heap := g.engine.heap
	pieces, err := g.CodecV2.Marshal(v)
	if err != nil || !block.AnyHasLent() {
		return pieces, err
	}
	counted := make(mem.BufferSlice, len(pieces))
	for i, piece := range pieces {
		data := piece.ReadOnlyData()
		counted[i] = heap.Find(data).Piece()
		if counted[i] != nil {
			piece.Free()
			continue
		}
		switch piece.(type) {
		case mem.SliceBuffer, *mem.SliceBuffer:
			// Bytes that are too few for Find may be those of a Wrap.
			if len(data) < block.MinPiece || heap.AnyMayBeRecycled() {
				counted[i] = mem.Copy(data, heap)
				continue
			}
		}
		counted[i] = piece // the codec's own, which it counts itself
	}
	return counted, nil
}

// A delegate is the application's codec. It gets foreign values, and all others while the
// kill switch is off or the Codec stands aside.
type delegate struct {
	earlier encoding.CodecV2 // what was registered when this Codec was made

	// The rest is set at the first message that needs it, by when every init has run.
	decideOnce sync.Once
	aside      bool
	chooseOnce sync.Once
	chosen     encoding.CodecV2
}

// standsAside reports whether c leaves everything to the registered codec. One that the
// options alone have forced does so, unless that would behave the same.
func (c *Codec) standsAside() bool {
	if c.role != Client && c.role != Server {
		return false
	}
	d := &c.delegate
	d.decideOnce.Do(func() {
		registered := Registered()
		if c.asked {
			c.noteReplaced(registered)
		} else {
			d.aside = !c.isReplaceable(registered)
		}
		if d.aside {
			c.noteBlindDryRun(Name)
		}
	})
	return d.aside
}

// foreign returns the registered codec. If that is c, or hands what it does not know on
// to c, it returns the earlier one instead.
func (c *Codec) foreign() encoding.CodecV2 {
	c.delegated.Add(1)
	d := &c.delegate
	d.chooseOnce.Do(func() {
		d.chosen = Registered()
		if c.role == Installed || c.role == Anywhere && c.isBehind(d.chosen) {
			d.chosen = d.earlier
		}
		if !isStock(d.chosen) { // which always copies
			d.chosen = c.Guard(d.chosen)
		}
	})
	return d.chosen
}

// A probe is a value that notes which codecs of ours it reaches. A codec may hand
// on only messages, or only other values, so there is a probe of each kind.
type probe interface{ reach(*Codec) (first bool) }

type plainProbe map[*Codec]bool

type messageProbe struct {
	emptypb.Empty
	plainProbe
}

func (p plainProbe) reach(c *Codec) bool {
	first := !p[c]
	p[c] = true
	return first
}

func (c *Codec) isBehind(other encoding.CodecV2) bool {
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

func (c *Codec) marshalForeign(v any) (mem.BufferSlice, error) {
	p, ok := v.(probe)
	switch {
	case !ok:
		return c.foreign().Marshal(v)
	case p.reach(c):
		return c.delegate.earlier.Marshal(v)
	}
	return nil, nil
}
