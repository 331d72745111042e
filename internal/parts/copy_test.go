package parts_test

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestShallowCopyEqualsTheOriginal(t *testing.T) {
	field, data := testutil.Field, testutil.Pattern(1, 2000)
	// These are a bytes field, an empty one, a child, a map, a oneof, an extension and an unknown field.
	input := slices.Concat(field(1, data), field(2), field(4, field(1, data)), field(6, field(2, data)), field(8, data), field(100, data), field(900))
	for _, generated := range []proto.Message{&testpb.Proto3{}, &testpb.Proto2{}, &testpb.Open{}, &testpb.Hybrid{}, &testpb.Opaque{}, &testpb.Lazy{}} {
		for _, m := range []proto.Message{generated, dynamicpb.NewMessage(generated.ProtoReflect().Descriptor())} {
			if err := proto.Unmarshal(input, m); err != nil {
				t.Fatal(err)
			}
			copied := parts.ShallowCopy(m)
			got, _ := proto.MarshalOptions{Deterministic: true}.Marshal(copied)
			want, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m)
			if copied == m || !bytes.Equal(got, want) {
				t.Errorf("the copy of a %T differs", m)
			}
		}
	}
}

func TestCopiesKeepNegativeZero(t *testing.T) {
	zero := math.Copysign(0, -1)
	opaque := testpb.OpaqueKinds_builder{OneDouble: &zero, ImplicitDouble: zero, ImplicitFloat: float32(zero)}.Build()
	for _, m := range []proto.Message{opaque, &testpb.Kinds{OneDouble: zero}, testpb.Lazy_builder{Ratio: zero}.Build()} {
		want, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m)
		detached := parts.Detach(m, func(uintptr) bool { return true }).(proto.Message)
		for _, copied := range []proto.Message{parts.ShallowCopy(m), detached} {
			if got, _ := (proto.MarshalOptions{Deterministic: true}).Marshal(copied); !bytes.Equal(got, want) {
				t.Errorf("the copy of a %T encodes as %x, want %x", m, got, want)
			}
		}
	}
}

func TestDetachFindsEveryPartBesideAnExtension(t *testing.T) {
	extra := []byte{1}
	m := &testpb.Proto2{Numbers: []int32{1}, Text: proto.String("text"), Choice: &testpb.Proto2_ChosenData{}}
	proto.SetExtension(m, testpb.E_ExtraData, extra)
	for _, part := range []any{m.Numbers, m.Text, m.Choice, extra} {
		expires := func(addr uintptr) bool { return addr == reflect.ValueOf(part).Pointer() }
		if detached := parts.Detach(m, expires).(proto.Message); detached == m || !proto.Equal(detached, m) {
			t.Errorf("a message whose %T expires was not copied", part)
		}
	}
}

func TestDetachOfAMessageInsideAForeignStruct(t *testing.T) {
	type frame struct{ header testpb.Proto2 }
	original, data := new(frame), []byte{1}
	proto.SetExtension(&original.header, testpb.E_ExtraChild, &testpb.Proto2{Data: data})
	detached := parts.Detach(original, func(uintptr) bool { return true }).(*frame)
	data[0]++
	if child := proto.GetExtension(&detached.header, testpb.E_ExtraChild).(*testpb.Proto2); !bytes.Equal(child.GetData(), []byte{1}) {
		t.Errorf("the copy has %v, and so shares the original's bytes", child)
	}
}
