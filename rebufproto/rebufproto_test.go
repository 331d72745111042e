package rebufproto_test

import (
	"bytes"
	"fmt"
	"math"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebufproto"
)

// Package table compares the tables with the library on every kind of input. These tests are about
// the options, and the edges of the API.

func examples() map[string]proto.Message {
	unknown := &testpb.Proto3{Child: &testpb.Proto3{Text: "x"}}
	unknown.Child.ProtoReflect().SetUnknown(testutil.Varint(900, 1))
	extended := new(testpb.Proto2)
	_ = proto.Unmarshal(testutil.Field(100, []byte("an extension")), extended) // valid
	mapped := &testpb.Proto3{ByName: map[string][]byte{}, ByNumber: map[int32]*testpb.Proto3{}}
	for i := range int32(40) {
		mapped.ByName[fmt.Sprint(i*7)] = testutil.Pattern(int(i), int(i*i))
		mapped.ByNumber[i-20] = &testpb.Proto3{ByName: map[string][]byte{"b": nil, "a": {1}}}
	}
	return map[string]proto.Message{
		"nil": nil, "a nil pointer": (*testpb.Blob)(nil), "empty": new(testpb.Blob),
		"small":         &testpb.Blob{Id: 1, Note: "note"},
		"large":         &testpb.Batch{Blobs: slices.Repeat([]*testpb.Blob{{Note: strings.Repeat("x", 100)}, {Data: make([]byte, 2000)}}, 2000)},
		"maps":          mapped,
		"unknown":       unknown,
		"extended":      extended,
		"incomplete":    &testpb.Proto2{Strict: new(testpb.Proto2_Strict)},
		"invalid UTF-8": &testpb.Blob{Id: 1, Note: "\xff"},
		"negative zero": structpb.NewNumberValue(math.Copysign(0, -1)),
		"a descriptor":  protodesc.ToFileDescriptorProto(descriptorpb.File_google_protobuf_descriptor_proto),
		"dynamic":       dynamicpb.NewMessage(new(testpb.Blob).ProtoReflect().Descriptor()),
	}
}

// show tells nil from empty, and has the error's text.
func show(data []byte, err error) string { return fmt.Sprintf("%t %x %v", data == nil, data, err) }

func TestMarshalEqualsTheLibrary(t *testing.T) {
	for name, m := range examples() {
		for _, want := range []proto.MarshalOptions{{Deterministic: true}, {Deterministic: true, AllowPartial: true}} {
			got := rebufproto.MarshalOptions(want)
			if show(got.Marshal(m)) != show(want.Marshal(m)) || got.Size(m) != want.Size(m) {
				t.Errorf("%s: Marshal or Size with %+v differs", name, want)
			}
			for _, prefix := range [][]byte{nil, {}, []byte("prefix")} {
				if show(got.MarshalAppend(prefix, m)) != show(want.MarshalAppend(slices.Clone(prefix), m)) {
					t.Errorf("%s: MarshalAppend to %q with %+v differs", name, prefix, want)
				}
			}
		}
	}
}

func TestUnmarshalEqualsTheLibrary(t *testing.T) {
	for name, m := range examples() {
		if m == nil {
			continue
		}
		data, _ := proto.MarshalOptions{AllowPartial: true}.Marshal(m)
		for _, opts := range []proto.UnmarshalOptions{
			{}, {AllowPartial: true}, {DiscardUnknown: true}, {Merge: true}, {RecursionLimit: 1}, {Resolver: new(protoregistry.Types)},
		} {
			for _, input := range [][]byte{data, data[:len(data)*2/3]} {
				got, want := m.ProtoReflect().New().Interface(), m.ProtoReflect().New().Interface()
				for range 2 { // the second time, the target is not empty
					scratch := slices.Clone(input)
					gotErr, wantErr := rebufproto.UnmarshalOptions(opts).Unmarshal(scratch, got), opts.Unmarshal(input, want)
					clear(scratch)
					if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || !proto.Equal(got, want) {
						t.Errorf("%s with %+v: the messages differ, or the error %v from %v", name, opts, gotErr, wantErr)
					}
				}
			}
		}
	}
}

func TestAnyEqualsTheLibrary(t *testing.T) {
	packed := []*anypb.Any{nil, {}, {TypeUrl: "no.such.Type"}, {TypeUrl: "x/rebuf.test.Blob", Value: []byte{0xff}}}
	for name, m := range examples() {
		got, want := new(anypb.Any), new(anypb.Any)
		gotErr := rebufproto.MarshalAny(got, m, rebufproto.MarshalOptions{Deterministic: true})
		wantErr := anypb.MarshalFrom(want, m, proto.MarshalOptions{Deterministic: true})
		made, madeErr := rebufproto.NewAny(m)
		if fmt.Sprint(gotErr, madeErr) != fmt.Sprint(wantErr, wantErr) || !proto.Equal(got, want) || made.GetTypeUrl() != want.GetTypeUrl() {
			t.Errorf("%s: packing differs (%v, %v, want %v)", name, gotErr, madeErr, wantErr)
		}
		packed = append(packed, want)
	}
	for _, src := range packed {
		got, gotErr := rebufproto.UnmarshalNewAny(src, rebufproto.UnmarshalOptions{})
		want, wantErr := anypb.UnmarshalNew(src, proto.UnmarshalOptions{})
		if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || !proto.Equal(got, want) {
			t.Errorf("%s: UnmarshalNewAny differs (%v, want %v)", src.GetTypeUrl(), gotErr, wantErr)
		}
		got, want = new(testpb.Blob), new(testpb.Blob)
		gotErr, wantErr = rebufproto.UnmarshalAny(src, got, rebufproto.UnmarshalOptions{}), src.UnmarshalTo(want)
		if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || !proto.Equal(got, want) {
			t.Errorf("%s: UnmarshalAny differs (%v, want %v)", src.GetTypeUrl(), gotErr, wantErr)
		}
	}
}

func TestMarshalMakesOneAllocationThatIsTheCallers(t *testing.T) {
	testutil.SkipAllocationTest(t)
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // collections empty the pools
	for _, name := range []string{"small", "large", "maps", "a descriptor"} {
		m, opts := examples()[name], rebufproto.MarshalOptions{Deterministic: true}
		first, _ := opts.Marshal(m)
		want := slices.Clone(first)
		allocations := testing.AllocsPerRun(20, func() {
			data, _ := opts.Marshal(m)
			clear(data)
		})
		if allocations != 1 || cap(first) != len(first) || !bytes.Equal(first, want) {
			t.Errorf("%s: %v allocations, with capacity %d for %d bytes, or an earlier result changed", name, allocations, cap(first), len(first))
		}
	}
}

func TestDoesNotImportGRPC(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || bytes.Contains(out, []byte("google.golang.org/grpc")) {
		t.Errorf("its dependencies are (%v):\n%s", err, out)
	}
}
