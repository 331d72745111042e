// Package rebufproto is a quicker drop-in for the encoding and decoding of package proto, for the
// protobuf work that a program does itself: rows in storage, messages on a queue, resources in an
// Any. Change proto to rebufproto in the call:
//
//	data, err := rebufproto.MarshalOptions{Deterministic: true}.Marshal(m)
//
// It needs no Recycler and has no rule. Results and errors are package proto's, and belong to the
// caller. Deterministic output is the same byte for byte. Whatever rebuf's tables cannot do, such
// as dynamic messages, lazy fields and invalid input, goes to package proto.
//
// To decode into recycled memory as well, use rebuf's Scope.Unmarshal.
package rebufproto

import (
	"bytes"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/table"
)

// MarshalOptions has the fields of [proto.MarshalOptions], and converts to and from it. The tables
// need no sizes, so UseCachedSize only affects Size.
type MarshalOptions proto.MarshalOptions

// Marshal is [proto.Marshal]. It makes one allocation, of the encoding's size.
func Marshal(m proto.Message) ([]byte, error) { return MarshalOptions{}.Marshal(m) }

// Marshal is [proto.MarshalOptions.Marshal].
func (o MarshalOptions) Marshal(m proto.Message) ([]byte, error) {
	e := o.encode(m)
	if e == nil {
		return o.forLibrary().Marshal(m)
	}
	defer e.Release()
	if len(e.Runs) != 1 {
		return bytes.Join(e.Runs, nil), nil
	}
	encoded := e.Runs[0] // for which Join would round the capacity up
	own := make([]byte, len(encoded))
	copy(own, encoded) // straight after make, so that the compiler leaves out the zeroing
	return own, nil
}

// MarshalAppend is [proto.MarshalOptions.MarshalAppend].
func (o MarshalOptions) MarshalAppend(b []byte, m proto.Message) ([]byte, error) {
	e := o.encode(m)
	if e == nil {
		return o.forLibrary().MarshalAppend(b, m)
	}
	defer e.Release()
	b = slices.Grow(b, e.Size)
	for _, run := range e.Runs {
		b = append(b, run...)
	}
	return b, nil
}

// Size is [proto.MarshalOptions.Size], and no quicker.
func (o MarshalOptions) Size(m proto.Message) int { return proto.MarshalOptions(o).Size(m) }

// encode returns m's encoding, which the caller releases, or nil if the library must make it.
func (o MarshalOptions) encode(m proto.Message) *table.Encoder {
	t := table.Of(m)
	if t == nil {
		return nil
	}
	return t.Encode(m, scratch{}, table.EncodeOptions{AllowPartial: o.AllowPartial, Deterministic: o.Deterministic})
}

// forLibrary leaves out UseCachedSize, since an earlier Marshal by table has cached no sizes.
func (o MarshalOptions) forLibrary() proto.MarshalOptions {
	o.UseCachedSize = false
	return proto.MarshalOptions(o)
}

// scratch is the table.Pool of large encodings.
type scratch struct{}

var scratchPool = sync.OnceValue(func() *bufpool.Pool {
	config := bufpool.Defaults()
	config.FollowsHeap = true
	return bufpool.New(config)
})

func (scratch) Get(n int) *[]byte { return scratchPool().GetDirty(n) }
func (scratch) Put(buf *[]byte)   { scratchPool().Put(buf) }

// UnmarshalOptions has the fields of [proto.UnmarshalOptions], and converts to and from it. With
// Merge, a Resolver of your own or a RecursionLimit, package proto does the work.
type UnmarshalOptions proto.UnmarshalOptions

// Unmarshal is [proto.Unmarshal]. Each part of m is an allocation of its own, and m keeps no
// reference to b.
func Unmarshal(b []byte, m proto.Message) error { return UnmarshalOptions{}.Unmarshal(b, m) }

// Unmarshal is [proto.UnmarshalOptions.Unmarshal].
func (o UnmarshalOptions) Unmarshal(b []byte, m proto.Message) error {
	usual := !o.Merge && o.RecursionLimit == 0 && (o.Resolver == nil || o.Resolver == protoregistry.GlobalTypes)
	if t := table.Of(m); t != nil && usual {
		options := table.DecodeOptions{AllowPartial: o.AllowPartial, DiscardUnknown: o.DiscardUnknown}
		if _, decoded := table.Decode(t, []table.Whole{b}, m, &options); decoded {
			return nil
		}
	}
	return proto.UnmarshalOptions(o).Unmarshal(b, m)
}
