package marshallers

import (
	"bytes"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/interop/marshallers/vtpb"
)

func everyShape(data []byte) *vtpb.Blob {
	return &vtpb.Blob{
		Id: 1, Data: data, Note: "note", Children: []*vtpb.Blob{{Id: 2}, {Data: data[1:]}},
		ByName: map[string][]byte{"a": data[2:]}, Choice: &vtpb.Blob_ChosenData{ChosenData: data[3:]},
	}
}

func TestVTProtoKeepsScopesAndReferences(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection may take a call's memory instead
	for name, opt := range map[string]rebuf.Option{"copying": rebuf.WithVTProto(), "aliasing": rebuf.WithVTProtoAliasing()} {
		r, p := newRecycler(opt)
		conn := serveEcho[vtpb.Blob](t, r)
		// The first call teaches the server the request type of a method that has no descriptor.
		if err := conn.Invoke(t.Context(), echoMethod, new(vtpb.Blob), new(vtpb.Blob)); err != nil {
			t.Fatal(err)
		}
		ctx, scope := r.NewScope(t.Context())
		buf := r.NewBuffer(payloadSize)
		copy(buf.Bytes(), testutil.Pattern(1, payloadSize))
		req, reply := everyShape(buf.Freeze()), new(vtpb.Blob)
		err := conn.Invoke(ctx, echoMethod, req, reply)
		if testutil.Churn(p); err != nil || !proto.Equal(req, reply) {
			t.Errorf("%s: the reply is corrupt (%v)", name, err)
		}
		const payloads = 4*payloadSize - 6
		if got := r.Stats().Methods[echoMethod]; got.LiftedBytes != 2*payloads || got.ReferencedBytes != 2*payloads {
			t.Errorf("%s: stats = %+v", name, got)
		}
		buf.Release()
		scope.Close()
	}
}

func TestVTProtoResetsItsTarget(t *testing.T) {
	for _, opt := range []rebuf.Option{rebuf.WithVTProto(), rebuf.WithVTProtoAliasing()} {
		earlier := testutil.Pattern(1, payloadSize)
		target, sparse := everyShape(earlier), &vtpb.Blob{Data: []byte("sparse")}
		encoded, _ := proto.Marshal(sparse)
		err := rebuf.New(opt).Codec().Unmarshal(testutil.Frames(encoded), target)
		if err != nil || !proto.Equal(target, sparse) || !bytes.Equal(earlier, testutil.Pattern(1, payloadSize)) {
			t.Errorf("earlier fields survive, or their memory was overwritten (%v)", err)
		}
	}
}

// These are the differences that the option's documentation lists.
func TestVTProtoIsOptInBecauseItValidatesDifferently(t *testing.T) {
	strict, vt := rebuf.New().Codec(), rebuf.New(rebuf.WithVTProto()).Codec()
	deep := new(vtpb.Blob)
	for range 10_001 {
		deep = &vtpb.Blob{Children: []*vtpb.Blob{deep}}
	}
	nested, _ := deep.MarshalVT()
	for name, c := range map[string]struct {
		input     string
		vtAccepts bool
	}{
		"invalid UTF-8":   {"\x1a\x01\xff", true},
		"deep nesting":    {string(nested), true},
		"wrong wire type": {"\x10\x01", false},
	} {
		frames := testutil.Frames([]byte(c.input))
		if strictErr, vtErr := strict.Unmarshal(frames, new(vtpb.Blob)), vt.Unmarshal(frames, new(vtpb.Blob)); (vtErr == nil) != c.vtAccepts || (strictErr == nil) == c.vtAccepts {
			t.Errorf("%s: %v without the option, and %v with it", name, strictErr, vtErr)
		}
	}
	if _, err := vt.Marshal(&vtpb.Blob{Note: "\xff"}); err != nil {
		t.Errorf("encoding did not use the generated method: %v", err)
	}
	if _, err := vt.Marshal(wrapperspb.String("\xff")); err == nil {
		t.Error("a type without the methods skipped validation")
	}
}

func TestVTProtoEncodesIntoPooledBuffers(t *testing.T) {
	testutil.SkipAllocationTest(t)
	codec, m := rebuf.New(rebuf.WithVTProto()).Codec(), everyShape(make([]byte, payloadSize))
	if allocated := testutil.WarmBytesPerRun(50, func() { pieces, _ := codec.Marshal(m); pieces.Free() }); allocated > 256 {
		t.Errorf("%d bytes allocated for each message", allocated)
	}
}

func TestAliasedStringPinsItsMessage(t *testing.T) {
	r := rebuf.New(rebuf.WithVTProtoAliasing(), rebuf.WithReclaim(8<<20))
	decode := func(letter string) *vtpb.Blob {
		encoded, _ := proto.Marshal(&vtpb.Blob{Note: strings.Repeat(letter, payloadSize)})
		m := new(vtpb.Blob)
		if err := r.Codec().Unmarshal(testutil.Frames(encoded), m); err != nil {
			t.Fatal(err)
		}
		return m
	}
	kept := decode("a").GetNote()[:3]
	testutil.Eventually(t, "memory is reused", func() bool {
		decode("b")
		runtime.GC()
		return r.Stats().Reclaim.Hits >= 10
	})
	if kept != "aaa" {
		t.Errorf("the kept string is now %q", kept)
	}
}

// The generated methods drop an extension when they encode, and the fields before one when
// they decode.
func TestVTProtoLeavesExtensibleTypesToTheLibrary(t *testing.T) {
	inner := &vtpb.Extensible{Name: proto.String("name")}
	proto.SetExtension(inner, vtpb.E_Extra, "extra")
	for _, opt := range []rebuf.Option{rebuf.WithVTProto(), rebuf.WithVTProtoAliasing()} {
		codec := rebuf.New(opt).Codec()
		for _, m := range []proto.Message{inner, &vtpb.Outer{Inner: inner}} {
			pieces, err := codec.Marshal(m)
			if err != nil || pieces.Len() != proto.Size(m) {
				t.Errorf("%T was encoded as %d bytes (%v), want %d", m, pieces.Len(), err, proto.Size(m))
			}
			encoded, got := append([]byte(nil), "\x0a\x04name\xa2\x06\x05extra"...), m.ProtoReflect().New().Interface()
			if m != proto.Message(inner) {
				encoded = append([]byte{0x0a, byte(len(encoded))}, encoded...)
			}
			if err := codec.Unmarshal(testutil.Frames(encoded), got); err != nil || !proto.Equal(got, m) {
				t.Errorf("decoded %v (%v), want %v", got, err, m)
			}
		}
	}
}

func TestScopeUnmarshalValidatesDespiteVTProto(t *testing.T) {
	_, scope := rebuf.New(rebuf.WithVTProto()).NewScope(t.Context())
	defer scope.Close()
	if scope.Unmarshal([]byte("\x1a\x01\xff"), new(vtpb.Blob)) == nil {
		t.Error("invalid UTF-8 is accepted")
	}
}
