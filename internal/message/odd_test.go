package message_test

import (
	"bytes"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"weak"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// These tests are about programs that are odd or wrong, and that stock gRPC copes with.

func TestMessageThatChangesWhileItIsEncoded(t *testing.T) {
	if testutil.Race {
		t.Skip("the program races on purpose")
	}
	r := newRig()
	body := bytes.Repeat([]byte{1}, 20<<10)
	defer r.heap.Wrap(body, nil).Release()
	blobs := []*testpb.Blob{{Data: body}, {Data: body}, {Data: body}, {Data: body}}
	flat, batch := &testpb.Blob{Data: body}, &testpb.Batch{Blobs: blobs}
	var stop atomic.Bool
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop.Store(true)
	writer.Go(func() {
		for i := 0; !stop.Load(); i++ { // only lengths change, so no slice is torn
			flat.Data, batch.Blobs = body[:len(body)-i%2*5000], blobs[:4-i%2*2]
		}
	})
	for i := range 20_000 {
		testutil.Churn(r.pool)
		pieces, _ := r.Marshal([]proto.Message{flat, batch}[i%2]) // it may fail, but not panic
		for _, piece := range pieces {
			if bytes.Contains(piece.ReadOnlyData(), []byte{testutil.Dirt, testutil.Dirt, testutil.Dirt, testutil.Dirt}) {
				t.Fatal("the encoding shows earlier bytes")
			}
		}
		pieces.Free()
	}
}

// An optionless descriptor has fields whose options do not parse.
type (
	optionless       struct{ protoreflect.MessageDescriptor }
	optionlessFields struct{ protoreflect.FieldDescriptors }
	optionlessField  struct{ protoreflect.FieldDescriptor }
)

func (d optionless) Fields() protoreflect.FieldDescriptors {
	return optionlessFields{d.MessageDescriptor.Fields()}
}

func (f optionlessFields) Get(i int) protoreflect.FieldDescriptor {
	return optionlessField{f.FieldDescriptors.Get(i)}
}

func (optionlessField) Options() protoreflect.ProtoMessage { panic("two options share a number") }

func TestDescriptorThatPanicsUnderReflection(t *testing.T) {
	input := field(2, payload)
	m := dynamicpb.NewMessage(optionless{new(testpb.Blob).ProtoReflect().Descriptor()})
	want := proto.Unmarshal(nil, m)
	var got error
	stockPanics := panics(func() { want = proto.Unmarshal(input, m) })
	if panics(func() { got = newRig().Unmarshal(testutil.Frames(input), m) }) != stockPanics || (got == nil) != (want == nil) {
		t.Errorf("error = %v, want %v, and a panic only if the library's is (%v)", got, want, stockPanics)
	}
}

func TestDroppedDescriptorIsCollected(t *testing.T) {
	r := newRig()
	defer r.heap.Wrap(payload, nil).Release()
	schema := protodesc.ToFileDescriptorProto(testpb.File_service_proto)
	file, err := protodesc.NewFile(schema, nil)
	if err != nil {
		t.Fatal(err)
	}
	ref := weak.Make(testutil.Object(file))
	m := dynamicpb.NewMessage(file.Messages().ByName("Blob"))
	if _, err := r.borrow(testutil.Frames(field(2, payload)), m); err != nil {
		t.Fatal(err)
	}
	r.sharedBytes(t, m)
	testutil.CollectUntil(t, "the descriptor is collected", func() bool { return ref.Value() == nil })
	runtime.KeepAlive(r)
}
