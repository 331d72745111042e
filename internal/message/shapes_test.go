package message_test

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

const payloadSize = 64 << 10

var payload = testutil.Pattern(1, payloadSize)

// shapes returns inputs for schema, each with its payloads in another position.
func shapes(schema protoreflect.MessageType) map[string][]byte {
	leaf := field(data, payload)
	inputs := map[string][]byte{
		"singular":  leaf,
		"repeated":  slices.Concat(field(list, payload), field(list, []byte("small")), field(list, payload)),
		"nested":    field(child, field(text, []byte("note")), leaf),
		"recursive": nest(30, leaf),
		"batch":     bytes.Repeat(field(children, leaf), 100),
		"oneof":     slices.Concat(field(chosenData, payload), field(child, field(chosenChild, leaf))),
		"map":       slices.Concat(field(byName, field(value, payload)), field(byName, field(key, []byte("small")))),
		"map of messages": slices.Concat(
			field(byNumber, varint(key, 1), field(value, leaf)), field(byNumber, varint(key, 2), field(value, leaf))),
		"beside a group and unknown fields": slices.Concat(grouped(group, varint(60, 1)), varint(50, 1), field(child, leaf)),
	}
	if schema.Descriptor().Fields().ByNumber(2) != nil {
		inputs["other presence"] = field(2, payload)
	}
	if schema.Descriptor().Name() == "Proto3" {
		inputs["BytesValue"] = field(12, field(1, payload))
		inputs["Any"] = field(13, field(1, []byte("type")), field(2, payload))
	}
	return inputs
}

func TestEveryShapeIsLiftedAndShared(t *testing.T) {
	r := newRig()
	for _, example := range generated {
		schema := example.ProtoReflect().Type()
		for name, input := range shapes(schema) {
			t.Run(fmt.Sprintf("%T/%s", example, name), func(t *testing.T) {
				want := bytes.Count(input, payload) * payloadSize
				m := schema.New().Interface()
				loan, err := r.borrow(testutil.Frames(input), m)
				defer loan.Release(false)
				if lent := r.heap.Borrowed(); err != nil || lent != int64(want) {
					t.Fatalf("lent %d bytes (%v), want %d", lent, err, want)
				}
				if shared := r.sharedBytes(t, m); shared != 0 {
					t.Errorf("sent %d bytes by reference that were not frozen", shared)
				}
				held := r.freeze(m)
				defer held.Release(false)
				if shared := r.sharedBytes(t, m); shared != want {
					t.Errorf("sent %d bytes by reference, want %d", shared, want)
				}
			})
		}
	}
}

func TestSharedEncodingIsTheLibrarysByteForByte(t *testing.T) {
	r := newRig()
	m := &testpb.Proto3{
		Data: payload, Text: "between", Last: payload[1:], Choice: &testpb.Proto3_ChosenChild{},
		Children: []*testpb.Proto3{nil, {List: [][]byte{nil, payload[2:]}}}, ByNumber: map[int32]*testpb.Proto3{1: nil},
	}
	defer r.heap.Wrap(payload, nil).Release()
	pieces, err := r.Marshal(m)
	defer pieces.Free()
	if want, _ := proto.Marshal(m); err != nil || len(pieces) < 6 || !bytes.Equal(pieces.Materialize(), want) {
		t.Errorf("%d pieces (%v) differ from proto.Marshal", len(pieces), err)
	}
}

func TestDynamicMessageThatHoldsAGeneratedOne(t *testing.T) {
	loaded, err := protodesc.NewFile(protodesc.ToFileDescriptorProto(testpb.File_service_proto), nil)
	if err != nil {
		t.Fatal(err)
	}
	batch := dynamicpb.NewMessage(loaded.Messages().ByName("Batch"))
	batch.Mutable(batch.Descriptor().Fields().Get(0)).List().Append(protoreflect.ValueOfMessage((&testpb.Blob{Data: payload}).ProtoReflect()))
	newRig().sharedBytes(t, batch)
}

func TestEncodingErrorsReleaseTheirReferences(t *testing.T) {
	r := newRig()
	for _, m := range []proto.Message{
		&testpb.Proto3{Data: payload, Text: "\xff"},
		&testpb.Proto2{Data: payload, Strict: &testpb.Proto2_Strict{}},
	} {
		frozen := r.heap.Wrap(payload, nil)
		if _, err := r.Marshal(m); err == nil {
			t.Errorf("an invalid %T was encoded", m)
		}
		if frozen.Release(); block.Wrapped(address.OfBytes(payload)) {
			t.Errorf("a failed %T kept its reference", m)
		}
	}
}

// Types that cannot lack a required field skip the check for one.
func TestMissingRequiredFieldIsAnError(t *testing.T) {
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name:       proto.String("extension.proto"),
		Dependency: []string{descriptorpb.File_google_protobuf_descriptor_proto.Path()},
		Extension: []*descriptorpb.FieldDescriptorProto{{
			Name: proto.String("part"), Number: proto.Int32(9999), Extendee: proto.String(".google.protobuf.FeatureSet"),
			TypeName: proto.String(".google.protobuf.UninterpretedOption.NamePart"),
		}},
	}, protoregistry.GlobalFiles)
	if err != nil {
		t.Fatal(err)
	}
	extended, lacking := new(descriptorpb.FeatureSet), new(descriptorpb.UninterpretedOption_NamePart)
	extended.ProtoReflect().Mutable(dynamicpb.NewExtensionType(file.Extensions().Get(0)).TypeDescriptor())

	shared := newRig()
	for _, m := range []proto.Message{
		lacking,
		&descriptorpb.UninterpretedOption{Name: []*descriptorpb.UninterpretedOption_NamePart{lacking}},
		&testpb.Proto2{ByNumber: map[int32]*testpb.Proto2_Strict{1: {}}},
		dynamicpb.NewMessage(lacking.ProtoReflect().Descriptor()),
		extended,
	} {
		for _, r := range []*rig{newRig(), shared} { // its parts' tables are new, or cached
			if _, err := r.Marshal(m); err == nil {
				t.Errorf("an incomplete %T was encoded", m)
			}
		}
	}
}

// The race detector fails this test if encoding writes to the message.
func TestManyGoroutinesEncodeOneMessage(t *testing.T) {
	r := newRig()
	for _, example := range append(generated, &testpb.Lazy{}) {
		schema := example.ProtoReflect().Type()
		input := slices.Concat(field(data, payload), field(children, field(data, payload)), field(child, field(data, payload)), varint(50, 1))
		m := schema.New().Interface()
		if err := proto.Unmarshal(input, m); err != nil {
			t.Fatal(err)
		}
		held := r.freeze(m)
		want := canonical(m)
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 10 {
					pieces, err := r.Marshal(m)
					got := schema.New().Interface()
					if err != nil || proto.Unmarshal(pieces.Materialize(), got) != nil || !bytes.Equal(canonical(got), want) {
						t.Errorf("%T: wrong encoding (%v)", m, err)
					}
					pieces.Free()
				}
			})
		}
		wg.Wait()
		held.Release(false)
	}
}

func TestNoEarlierBytesShow(t *testing.T) {
	r := newRig()
	for size := 1 << 10; size < 1<<18; size += size / 16 {
		dirt := r.pool.Get(size)
		copy((*dirt)[:cap(*dirt)], bytes.Repeat([]byte{0xdd}, cap(*dirt)))
		r.pool.Put(dirt)
	}
	var m testpb.Blob
	zeros := make([]byte, 33_000)
	if _, err := r.borrow(testutil.Frames(field(2, zeros)), &m); err != nil || !bytes.Equal(m.Data[:cap(m.Data)], zeros) {
		t.Errorf("a payload's capacity shows earlier bytes (%v)", err)
	}
	for i, sent := range []proto.Message{&m, &m, &testpb.Batch{Blobs: []*testpb.Blob{&m}}} {
		pieces, err := r.Marshal(sent)
		if err != nil {
			t.Fatal(err)
		}
		for _, piece := range pieces {
			if data := piece.ReadOnlyData(); bytes.IndexByte(data[:cap(data)], 0xdd) >= 0 {
				t.Error("a piece's capacity shows earlier bytes")
			}
		}
		if i == 0 {
			defer r.heap.Wrap(m.Data, nil).Release()
		}
	}
}

func TestMessageThatChangesSizeShowsNoEarlierBytes(t *testing.T) {
	if testutil.Race {
		t.Skip("the test is a data race")
	}
	r := newRig()
	zeros := make([]byte, 6000)
	m := &testpb.Batch{Blobs: []*testpb.Blob{{Data: zeros}}}
	flat := m.Blobs[0]
	var stop atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop.Store(true)
	wg.Go(func() {
		for i := 0; !stop.Load(); i++ {
			flat.Data = zeros[:2000+i%2*4000]
		}
	})
	dirt := bytes.Repeat([]byte{0xdd}, 8<<10)
	for i := range 20_000 {
		dirty := r.pool.GetDirty(6010)
		copy(*dirty, dirt)
		r.pool.Put(dirty)
		if pieces, err := r.Marshal([]proto.Message{m, flat}[i%2]); err == nil {
			if bytes.IndexByte(pieces.Materialize(), 0xdd) >= 0 {
				t.Fatal("the encoding shows earlier bytes")
			}
			pieces.Free()
		}
	}
}

func TestMemoryIsInProportionToTheInput(t *testing.T) {
	testutil.SkipAllocationTest(t)
	lie := protowire.AppendVarint(tag(data, protowire.BytesType), 1<<30)
	for name, c := range map[string]struct {
		input []byte
		piece int
		valid bool
		limit int
	}{
		"a lying length":         {lie, 1, false, 1 << 10},
		"a lying length, nested": {field(child, lie, payload), 16 << 10, false, 1 << 10},
		"one-byte pieces":        {field(data, payload), 1, true, 2 * payloadSize},
		"overwritten payloads":   {bytes.Repeat(field(data, payload), 50), 16 << 10, true, 52 * payloadSize},
		"deep nesting":           {nest(5000, field(data, make([]byte, 2<<20))), 16 << 10, true, 8 << 20},
	} {
		r := newRig()
		pieces := testutil.Cut(c.input, []int{c.piece})
		allocated := testutil.WarmBytesPerRun(3, func() {
			if err := r.Unmarshal(pieces, new(testpb.Proto3)); (err == nil) != c.valid {
				t.Errorf("%s: error = %v", name, err)
			}
		})
		if allocated > c.limit {
			t.Errorf("%s: allocated %d bytes, want at most %d", name, allocated, c.limit)
		}
	}
}

// A countedPiece counts the times that it is looked at.
type countedPiece struct {
	mem.Buffer
	looks *int
}

func (p countedPiece) ReadOnlyData() []byte {
	*p.looks++
	return p.Buffer.ReadOnlyData()
}

func TestWorkIsLinearInDeepFragmentedInput(t *testing.T) {
	input, trailer := field(data, payload), bytes.Repeat(field(text, make([]byte, 600)), 2)
	for range 100 {
		input = append(field(child, input), trailer...)
	}
	pieces, looks := testutil.Cut(input, []int{4}), 0
	for i, piece := range pieces {
		pieces[i] = countedPiece{piece, &looks}
	}
	loan, err := newRig().borrow(pieces, new(testpb.Proto3))
	if err != nil || loan.Empty() || looks > 4*len(pieces) {
		t.Errorf("%d looks at %d pieces (%v); lifted: %v", looks, len(pieces), err, !loan.Empty())
	}
}

func TestLargeMessagesAllocateAlmostNothing(t *testing.T) {
	testutil.SkipAllocationTest(t)
	r := newRig()
	m := &testpb.Blob{Id: 1, Data: make([]byte, 1<<20)}
	encoded, _ := proto.Marshal(m)
	frames, target := testutil.Frames(encoded), new(testpb.Blob)
	encode := func() {
		pieces, _ := r.Marshal(m)
		pieces.Free()
	}
	check := func(what string, f func()) {
		if allocated := testutil.WarmBytesPerRun(100, f); allocated >= 256 {
			t.Errorf("%s allocates %d bytes", what, allocated)
		}
	}
	check("a scoped decode", func() {
		loan, _ := r.borrow(frames, target)
		loan.Release(false)
	})
	check("a copying encode", encode)
	defer r.heap.Wrap(m.Data, nil).Release()
	check("a frozen encode", encode)
}

func TestSmallMessagesAllocateNoMoreThanStock(t *testing.T) {
	testutil.SkipAllocationTest(t)
	r := newRig()
	defer r.heap.Wrap(payload, nil).Release()
	many := new(testpb.Batch)
	for range 2000 {
		many.Blobs = append(many.Blobs, &testpb.Blob{Data: make([]byte, 16), Note: "span"})
	}
	mapped := &testpb.Proto3{ByName: map[string][]byte{}, ByNumber: map[int32]*testpb.Proto3{}}
	for i := range int32(20) {
		mapped.ByName[string('a'+i)] = make([]byte, 500)
		mapped.ByNumber[i] = &testpb.Proto3{Choice: &testpb.Proto3_ChosenData{ChosenData: make([]byte, 500)}}
	}
	for _, m := range []proto.Message{mapped, &testpb.Blob{Data: []byte{1}}, &testpb.Blob{Data: make([]byte, 1<<10)}, many} {
		encoded, _ := proto.Marshal(m)
		frames, target := testutil.Frames(encoded), m.ProtoReflect().New().Interface()
		for name, run := range map[string]func(encoding.CodecV2){
			"encode": func(c encoding.CodecV2) { pieces, _ := c.Marshal(m); pieces.Free() },
			"decode": func(c encoding.CodecV2) { _ = c.Unmarshal(frames, target) },
		} {
			ours := testing.AllocsPerRun(20, func() { run(r) })
			if stock := testing.AllocsPerRun(20, func() { run(encoding.GetCodecV2(grpcproto.Name)) }); ours > stock {
				t.Errorf("%s of %d bytes: %v allocations, against %v", name, len(encoded), ours, stock)
			}
		}
	}
}

func TestLargeListingTakesAboutItsSize(t *testing.T) {
	testutil.SkipAllocationTest(t)
	listing := new(testpb.Batch)
	row := &testpb.Blob{Id: 1, Data: make([]byte, 200), Note: "a row"}
	listing.Blobs = slices.Repeat([]*testpb.Blob{row}, 200_000)
	r, size := newRig(), proto.Size(listing)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	pieces, err := r.Marshal(listing)
	runtime.ReadMemStats(&after)
	defer pieces.Free()
	if allocated := int(after.TotalAlloc - before.TotalAlloc); err != nil || pieces.Len() != size || allocated > size*5/4 {
		t.Errorf("encoding %d bytes allocated %d, and gave %d (%v)", size, allocated, pieces.Len(), err)
	}
}

// Most of a long encoding is sent from the encoder's own buffers, which must then stay out of the pool.
func TestLongEncodingOutlastsItsEncoder(t *testing.T) {
	r, m := newRig(), new(testpb.Proto3)
	for id := range 2000 {
		m.List = append(m.List, testutil.Pattern(id, 500))
	}
	pieces, err := r.Marshal(m)
	defer pieces.Free()
	testutil.Churn(r.pool)
	if want, _ := proto.Marshal(m); err != nil || len(pieces) < 3 || !bytes.Equal(pieces.Materialize(), want) {
		t.Errorf("%d pieces (%v) differ from the library's encoding", len(pieces), err)
	}
}
