package codec_test

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/codec"
	payloads "github.com/rebuf/rebuf/internal/payload"
	"github.com/rebuf/rebuf/internal/poolconfig"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

// payloadSchemas have the same bytes fields, by number. Schemas has every test message.
var (
	payloadSchemas = typesOf(&testpb.Proto3{}, &testpb.Proto2{}, &testpb.Open{}, &testpb.Hybrid{}, &testpb.Opaque{}, &testpb.Lazy{})
	schemas        = slices.Concat(payloadSchemas,
		typesOf(&testpb.Kinds{}, &testpb.Kinds2{}, &testpb.OpaqueKinds{}, &structpb.Value{}, &descriptorpb.FileDescriptorProto{}))
)

// typesOf returns the types of messages, generated and then dynamic.
func typesOf(messages ...proto.Message) (types []protoreflect.MessageType) {
	for _, m := range messages {
		types = append(types, m.ProtoReflect().Type())
	}
	for _, generated := range types {
		types = append(types, dynamicpb.NewMessageType(generated.Descriptor()))
	}
	return types
}

func schemaName(schema protoreflect.MessageType) string {
	return fmt.Sprintf("%s as %T", schema.Descriptor().Name(), schema.New().Interface())
}

// A rig is a codec with the memory behind it.
type rig struct {
	*codec.Codec
	pool *pool.Pool
	heap *block.Heap
	// collects has compare force a collection, which is too slow to do for every rig.
	collects bool
}

const defaultThreshold = 0

func newRig(threshold int, lends bool) *rig {
	p, _ := pool.New()
	heap := block.NewHeap(p, nil, nil)
	engine := codec.NewEngine(codec.Config{Config: payloads.Config{Heap: heap, Budget: poolconfig.BudgetOf(p), Threshold: threshold}, Lends: lends})
	return &rig{Codec: engine.Codec(codec.Anywhere), pool: p, heap: heap, collects: threshold == block.MinPiece}
}

// rigs lift every bytes field, those longer than a placeholder, and those that
// can be sent by reference.
var rigs = []*rig{newRig(1, true), newRig(24, true), newRig(block.MinPiece, true)}

// borrow decodes as a scope does.
func (r *rig) borrow(pieces mem.BufferSlice, m proto.Message) (loan block.List, err error) {
	return r.decodeLending(pieces, m, codec.LendPayloads)
}

func (r *rig) decodeLending(pieces mem.BufferSlice, m proto.Message, lending codec.Lending) (loan block.List, err error) {
	expected := r.Expect(m, lending)
	err = r.Unmarshal(pieces, m)
	if expected {
		loan, _ = r.Collect(m)
	}
	return loan, err
}

// freeze wraps the payloads of m that pick chooses, by their order.
func (r *rig) freeze(m proto.Message, pick func(int) bool) (held block.List) {
	for i, data := range bytesFields(m.ProtoReflect()) {
		if len(data) >= block.MinPiece && pick(i) {
			held.Add(r.heap.Wrap(data, nil), nil)
		}
	}
	return held
}

func all(int) bool { return true }

// bytesFields returns every bytes value in m.
func bytesFields(m protoreflect.Message) (found [][]byte) {
	var visit func(protoreflect.Value)
	visit = func(value protoreflect.Value) {
		switch v := value.Interface().(type) {
		case []byte:
			found = append(found, v)
		case protoreflect.List:
			for i := range v.Len() {
				visit(v.Get(i))
			}
		case protoreflect.Map:
			for _, element := range v.Range {
				visit(element)
			}
		case protoreflect.Message:
			for _, field := range v.Range {
				visit(field)
			}
		}
	}
	visit(protoreflect.ValueOfMessage(m))
	return found
}

// orderVaries reports whether the library itself may encode m in more than one way.
func orderVaries(m protoreflect.Message) (varies bool) {
	_ = protorange.Range(m, func(path protopath.Values) error { // this returns no error
		last := path.Index(-1)
		switch value := last.Value.Interface().(type) {
		case protoreflect.Map:
			varies = varies || value.Len() > 1
		case *dynamicpb.Message:
			varies = true
		}
		return nil
	})
	return varies
}

// canonical shows everything in m: presence, and unknown fields in order.
func canonical(m proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(m)
	return fmt.Append(data, err)
}

// A reporter is a *testing.T or a *rapid.T.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// compare is the comparison with the library that the tables, the property tests
// and the fuzzer share. It decodes data with no scope, with a payload scope, and twice
// with a message scope, so as to reuse its slabs. It encodes the result with nothing, some and all of it frozen.
func compare[Length byte | int](t reporter, r *rig, schema protoreflect.MessageType, data []byte, cuts []Length) {
	t.Helper()
	want := schema.New().Interface()
	var wantErr error
	if panics(func() { wantErr = proto.Unmarshal(data, want) }) {
		return // dynamicpb does, for a map key that recurs with the wrong wire type
	}

	for _, lending := range []codec.Lending{codec.LendNothing, codec.LendPayloads, codec.LendWhole, codec.LendWhole} {
		pieces := testutil.Cut(data, cuts)
		got := schema.New().Interface()
		// Neither a field nor unknown bytes may survive from an earlier message.
		if err := proto.Unmarshal([]byte("\x1a\x03old\x0a\x03old\xf8\x7f\x01"), got); err != nil {
			t.Fatalf("filling the target: %v", err)
		}
		loan, err := r.decodeLending(pieces, got, lending)
		if !bytes.Equal(pieces.Materialize(), data) {
			t.Fatalf("decoding changed its input")
		}
		for _, piece := range pieces {
			clear(piece.ReadOnlyData())
		}
		if lending == codec.LendWhole && !loan.Empty() && r.collects {
			// A pointer that the collector cannot see would now dangle.
			runtime.GC()
		}
		if fmt.Sprint(err) != fmt.Sprint(wantErr) {
			t.Fatalf("lending %d: error = %v, want %v", lending, err, wantErr)
		}
		if err == nil {
			compareEncoding(t, r, got, nil) // while lazy fields are still encoded
			if !proto.Equal(got, want) || !bytes.Equal(canonical(got), canonical(want)) {
				t.Fatalf("lending %d: decoded\n%v\nwant\n%v", lending, got, want)
			}
		}
		loan.Release()
	}
	if wantErr == nil {
		compareEncoding(t, r, want, all)
		compareEncoding(t, r, want, func(i int) bool { return i%3 != 1 })
	}
}

func panics(f func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	f()
	return false
}

// compareEncoding encodes m with the payloads that pick chooses frozen. It
// returns how many went by reference.
func compareEncoding(t reporter, r *rig, m proto.Message, pick func(int) bool) (shared int) {
	t.Helper()
	wantData, wantErr := proto.Marshal(m)
	var payloads [][]byte
	if pick != nil {
		held := r.freeze(m, pick)
		defer held.Release()
		payloads = bytesFields(m.ProtoReflect())
	}
	pieces, err := r.Marshal(m)
	defer pieces.Free()
	if (err == nil) != (wantErr == nil) {
		t.Fatalf("encoding error = %v, want %v", err, wantErr)
	}
	if err != nil {
		return 0
	}
	after, _ := proto.Marshal(m)
	for what, data := range map[string][]byte{"the encoding": pieces.Materialize(), "the message after encoding": after} {
		if bytes.Equal(data, wantData) {
			continue
		}
		// Only the order may differ, and only where the library's does.
		if len(data) != len(wantData) || !orderVaries(m.ProtoReflect()) {
			t.Fatalf("%s is\n%x\nwant\n%x", what, data, wantData)
		}
		got, want := m.ProtoReflect().New().Interface(), m.ProtoReflect().New().Interface()
		gotErr, wantErr := proto.Unmarshal(data, got), proto.Unmarshal(wantData, want)
		if (gotErr == nil) != (wantErr == nil) || !bytes.Equal(canonical(got), canonical(want)) {
			t.Fatalf("%s is\n%v (%v)\nwant\n%v (%v)", what, got, gotErr, want, wantErr)
		}
	}
	starts := make(map[*byte]bool)
	for _, payload := range payloads {
		if len(payload) > 0 {
			starts[&payload[0]] = true
		}
	}
	for _, piece := range pieces {
		if piece.Len() > 0 && starts[&piece.ReadOnlyData()[0]] {
			shared++
		}
	}
	return shared
}
