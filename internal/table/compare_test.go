package table_test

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
	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// payloadSchemas have the same bytes fields, by number. Schemas has every test message, generated
// and then dynamic.
var (
	withPayloads   = []proto.Message{&testpb.Proto3{}, &testpb.Proto2{}, &testpb.Open{}, &testpb.Hybrid{}, &testpb.Opaque{}, &testpb.Lazy{}}
	payloadSchemas = typesOf(withPayloads...)
	schemas        = typesOf(slices.Concat(withPayloads, []proto.Message{
		&testpb.Kinds{}, &testpb.Kinds2{}, &testpb.OpaqueKinds{}, &structpb.Value{}, &descriptorpb.FileDescriptorProto{},
	})...)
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

// A rig drives the tables as gRPC does, through package message, which adds the fallback.
type rig struct {
	exact, bulk *message.Coder
	heap        *block.Heap
}

func newRig(threshold int) *rig {
	heap := block.NewHeap(bufpool.New(bufpool.Defaults()), nil, nil)
	return &rig{
		exact: message.New(heap, threshold, false),
		bulk:  message.New(heap, threshold, true),
		heap:  heap,
	}
}

// rigs take for a payload every bytes field, those that are not tiny, and those that can be sent
// by reference.
var rigs = []*rig{newRig(1), newRig(24), newRig(block.MinPiece)}

// A mode is one way to decode.
type mode struct {
	name    string
	bulk    bool
	lending message.Lending
}

var modes = []mode{
	{"exact", false, message.LendNothing},
	{"bulk", true, message.LendNothing},
	{"a payload scope", false, message.LendPayloads},
	{"a payload scope in bulk", true, message.LendPayloads},
	{"a message scope", false, message.LendWhole},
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

// A decoding is the result of one mode.
type decoding struct {
	mode mode
	got  proto.Message
	loan message.Loan
	err  error
}

func (r *rig) decode(t reporter, mode mode, schema protoreflect.MessageType, data []byte, pieces mem.BufferSlice) decoding {
	d := decoding{mode: mode, got: schema.New().Interface()}
	// Neither a field nor unknown bytes may survive from an earlier message.
	if err := proto.Unmarshal([]byte("\x1a\x03old\x0a\x03old\xf8\x7f\x01"), d.got); err != nil {
		t.Fatalf("filling the target: %v", err)
	}
	coder := r.exact
	if mode.bulk {
		coder = r.bulk
	}
	d.loan, d.err = coder.Decode(pieces, d.got, table.Of(d.got), mode.lending)
	if !bytes.Equal(pieces.Materialize(), data) {
		t.Fatalf("%s: decoding changed its input", mode.name)
	}
	for _, piece := range pieces {
		clear(piece.ReadOnlyData())
	}
	return d
}

// compareDecoding decodes data in every mode, and returns the library's message, or nil if that
// is an error.
func compareDecoding[Length byte | int](t reporter, r *rig, schema protoreflect.MessageType, data []byte, cuts []Length) proto.Message {
	t.Helper()
	want := schema.New().Interface()
	var wantErr error
	var wantBytes []byte
	if panics(func() { wantErr, wantBytes = proto.Unmarshal(data, want), canonical(want) }) {
		// Dynamicpb does for a map key that recurs with the wrong wire type, and lazy fields do for
		// some long varints.
		return nil
	}
	var decodings []decoding
	for _, mode := range modes {
		decodings = append(decodings, r.decode(t, mode, schema, data, testutil.Cut(data, cuts)))
	}
	// A pointer that the collector cannot see now dangles, and the next messages overwrite its target.
	runtime.GC()
	for _, mode := range modes {
		decodings = append(decodings, r.decode(t, mode, schema, data, testutil.Cut(data, []int{len(data) + 1})))
	}

	for _, d := range decodings {
		if fmt.Sprint(d.err) != fmt.Sprint(wantErr) {
			t.Fatalf("%s: error = %v, want %v", d.mode.name, d.err, wantErr)
		}
		if d.err == nil && (!proto.Equal(d.got, want) || !bytes.Equal(canonical(d.got), wantBytes)) {
			t.Fatalf("%s: decoded\n%v\nwant\n%v", d.mode.name, d.got, want)
		}
		d.loan.Memory.Release(false)
	}
	if wantErr != nil {
		return nil
	}
	return want
}

// compare is the comparison with the library that the tables, the property tests and the fuzzer
// share. It decodes data, clones the result, and encodes that with nothing, some and all of it frozen.
func compare[Length byte | int](t reporter, r *rig, schema protoreflect.MessageType, data []byte, cuts []Length) {
	t.Helper()
	want := compareDecoding(t, r, schema, data, cuts)
	if want == nil {
		return
	}
	untouched := r.decode(t, modes[0], schema, data, testutil.Cut(data, cuts)) // its lazy fields are still encoded
	compareEncoding(t, r, untouched.got, nil)
	compareEncoding(t, r, want, all)
	compareEncoding(t, r, want, func(i int) bool { return i%3 != 1 })
	compareClone(t, r, want)
}

func compareClone(t reporter, r *rig, m proto.Message) {
	t.Helper()
	arena := r.exact.Arenas.Get(nil, 0)
	defer arena.Recycle()
	got, _ := table.Of(m).Clone(m, arena)
	if got == nil {
		return
	}
	want, before := proto.Clone(m), canonical(m)
	if !proto.Equal(got, want) || !bytes.Equal(canonical(got), canonical(want)) && !bytes.Equal(canonical(got), before) {
		t.Fatalf("cloned\n%v\nwant\n%v", got, want)
	}
	for _, data := range bytesFields(got.ProtoReflect()) {
		clear(data)
	}
	if !bytes.Equal(canonical(m), before) {
		t.Fatalf("the clone shares bytes with its original")
	}
}

func panics(f func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	f()
	return false
}

// compareDeterministic holds the table to the library's very bytes, since people hash those.
func compareDeterministic(t reporter, r *rig, m proto.Message) {
	t.Helper()
	e := table.Of(m).Encode(m, r.heap, table.EncodeOptions{Deterministic: true, AllowPartial: true})
	if e == nil {
		return
	}
	defer e.Release()
	want, err := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(m)
	if got := bytes.Join(e.Runs, nil); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the deterministic encoding is\n%x\nwant\n%x (%v)", got, want, err)
	}
}

// compareEncoding encodes m with the payloads that pick chooses frozen.
func compareEncoding(t reporter, r *rig, m proto.Message, pick func(int) bool) {
	t.Helper()
	defer compareDeterministic(t, r, m)
	wantData, wantErr := proto.Marshal(m)
	if pick != nil {
		held := r.freeze(m, pick)
		defer held.Release(false)
	}
	pieces, _, err := r.exact.Encode(m, table.Of(m), func(int) bool { return true })
	defer pieces.Free()
	if fmt.Sprint(err) != fmt.Sprint(wantErr) && (err == nil || wantErr == nil || !orderVaries(m.ProtoReflect())) {
		t.Fatalf("encoding error = %v, want %v", err, wantErr)
	}
	if err != nil {
		return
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
}
