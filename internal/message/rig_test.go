package message_test

import (
	"bytes"
	"fmt"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

// The field numbers that the test messages have in common.
const (
	data        = 1
	list        = 3
	child       = 4
	children    = 5
	byName      = 6
	byNumber    = 7
	chosenData  = 8
	chosenChild = 9
	group       = 11
	text        = 14
	key, value  = 1, 2
)

var tag, field, varint, grouped = testutil.Tag, testutil.Field, testutil.Varint, testutil.Group

func nest(depth int, inner []byte) []byte { return testutil.Nest(child, depth, inner) }

var generated = []proto.Message{&testpb.Proto3{}, &testpb.Proto2{}, &testpb.Open{}, &testpb.Hybrid{}, &testpb.Opaque{}}

// A rig is a Coder with the memory behind it, in the form of a gRPC codec.
type rig struct {
	*message.Coder
	pool *pool.Pool
	heap *block.Heap
}

func newRig() *rig {
	p, _ := pool.New()
	heap := block.NewHeap((*bufpool.Pool)(p), nil, nil)
	return &rig{Coder: message.New(heap, 0, false), pool: p, heap: heap}
}

func (r *rig) Name() string { return "proto" }

func (r *rig) Marshal(v any) (mem.BufferSlice, error) {
	pieces, _, err := r.Encode(v.(proto.Message), table.Of(v), func(int) bool { return true })
	return pieces, err
}

func (r *rig) Unmarshal(pieces mem.BufferSlice, v any) error {
	_, err := r.Decode(pieces, v.(proto.Message), table.Of(v), message.LendNothing)
	return err
}

// borrow decodes as a payload scope does.
func (r *rig) borrow(pieces mem.BufferSlice, m proto.Message) (block.List, error) {
	loan, err := r.Decode(pieces, m, table.Of(m), message.LendPayloads)
	return loan.Memory, err
}

// freeze wraps the payloads of m.
func (r *rig) freeze(m proto.Message) (held block.List) {
	_ = protorange.Range(m.ProtoReflect(), func(path protopath.Values) error { // this returns no error
		if data, ok := path.Index(-1).Value.Interface().([]byte); ok && len(data) >= block.MinPiece {
			held.Add(r.heap.Wrap(data, nil), nil)
		}
		return nil
	})
	return held
}

// sharedBytes encodes m, checks the result, and returns how many of its bytes went by reference.
func (r *rig) sharedBytes(t *testing.T, m proto.Message) int {
	t.Helper()
	pieces, shared, err := r.Encode(m, table.Of(m), func(int) bool { return true })
	defer pieces.Free()
	got := m.ProtoReflect().New().Interface()
	if err != nil || proto.Unmarshal(pieces.Materialize(), got) != nil || !bytes.Equal(canonical(got), canonical(m)) {
		t.Errorf("%T was encoded wrongly (%v)", m, err)
	}
	return shared
}

// canonical shows everything in m: presence, and unknown fields in order.
func canonical(m proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(m)
	return fmt.Append(data, err)
}

func panics(f func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	f()
	return false
}
