package table

import (
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/guard"
)

// DecodeOptions say where a message's parts go. With none set, each is an allocation of its own.
type DecodeOptions struct {
	// Arena, unless it is nil, holds all but the strings, the maps and the payloads.
	Arena *Arena
	// Bulk has small parts share chunks that the collector owns. It excludes Arena.
	Bulk bool
	// Payloads, unless it is nil, is offered each bytes field of at least PayloadFrom bytes.
	Payloads    Payloads
	PayloadFrom int
	// Pool has the room to join a field that crosses pieces. It may be nil if there is only one.
	Pool Pool
	// MinAllocation is the least size of an exact object, for a checker that must see each one collected.
	MinAllocation uintptr

	// These are as in proto.UnmarshalOptions.
	AllowPartial, DiscardUnknown bool
}

// Payloads supplies the memory of large bytes fields.
type Payloads interface {
	// Allocate returns n bytes that the caller overwrites, or nil to leave them to the caller.
	Allocate(n int) []byte
}

// A decoder is the state of one Decode. Between messages it waits in its Type's pool, with what
// it has learnt of them, and points to none of their parts but a leaf chunk.
type decoder struct {
	DecodeOptions
	slabs []slab // by the number of the shape; nil for exact objects
	// fewBytes is the most that a bytes field may have and be sure to go in the arena.
	fewBytes uintptr
	// ordinary is the memory of the collector's that the message has taken, apart from leaves.
	ordinary int
	// libraryCalls is how many more runs of fields may go to the library one by one.
	libraryCalls int
	// mayLack means that a required field may be missing.
	mayLack bool

	remembers  bool
	remembered *[1 << rememberedBits]rememberedString
	usesLeaves bool
	leaves     slab
	// inLeaves is what the message has taken of leaf chunks, and shared what its segments have.
	inLeaves, shared int
	meter            guard.Meter

	bulkState
	reader  reader
	entries entryStack
}

// Decode resets m, which is of type t, and fills it from pieces, to which it keeps no reference. It
// returns about how many bytes of the collector's memory m has taken.
//
// If it reports false, m is in some state in between, and the library must decode it instead.
func Decode[P Piece](t *Type, pieces []P, m proto.Message, options *DecodeOptions) (ordinary int, ok bool) {
	base := addressOf(m)
	if base == nil || !t.Decodes() {
		return 0, false
	}
	proto.Reset(m)
	d, _ := t.decoders.Get().(*decoder)
	if d == nil {
		d = &decoder{meter: t.source.NewMeter()}
	}
	if len(pieces) == 1 {
		data := pieces[0].ReadOnlyData()
		d.begin(len(data), options)
		ok = d.fields(t, base, data, 0, 0) == len(data)
	} else {
		r := &d.reader
		for _, piece := range pieces {
			if data := piece.ReadOnlyData(); len(data) > 0 {
				r.pieces, r.left = append(r.pieces, data), r.left+len(data)
			}
		}
		d.begin(r.left, options)
		ok = d.acrossPieces(t, base, r.left, 0)
		*r = reader{pieces: emptied(r.pieces)}
	}
	ordinary, mayLack := d.ordinary+d.inLeaves, d.mayLack
	d.end()
	t.decoders.Put(d)
	return ordinary, ok && (!mayLack || options.AllowPartial || proto.CheckInitialized(m) == nil)
}

func (d *decoder) begin(size int, options *DecodeOptions) {
	d.DecodeOptions = *options
	d.ordinary, d.mayLack, d.libraryCalls = 0, false, 16+size/64
	d.remembers = size >= minRememberingInput
	if d.remembers && d.remembered == nil {
		d.remembered = new([1 << rememberedBits]rememberedString)
	}
	d.usesLeaves = (d.Arena != nil || d.Bulk && size >= minBulkInput) && d.meter.Allows()
	d.Bulk = d.Bulk && d.usesLeaves
	d.fewBytes = 0
	switch {
	case d.Arena != nil:
		d.fewBytes = maxChunk
		if d.Payloads != nil {
			d.fewBytes = uintptr(d.PayloadFrom - 1)
		}
		d.slabs = d.Arena.slabs
	case d.Bulk:
		d.beginBulk(size)
	}
}

func (d *decoder) end() {
	if d.Bulk {
		d.endSegment()
	}
	if d.usesLeaves {
		// A kept part pins its segment, and the leaf chunks that that points to. A scope's strings
		// are charged in full, since programs keep many, and exact ones cost little more.
		exposure := d.inLeaves
		if d.shared > 0 {
			exposure = d.largestSegment + min(d.inLeaves, d.mostLeaves*leafChunk)
		}
		d.meter.Charge(exposure, d.shared+d.inLeaves)
		d.inLeaves, d.shared, d.largestSegment = 0, 0, 0
	}
	d.Arena, d.Payloads, d.Pool, d.slabs, d.onSpine = nil, nil, nil, nil, false
}
