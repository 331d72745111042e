package table_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"testing"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// An awkwardInput is one that no encoder would write, and that could cost the tables more than the library.
type awkwardInput struct {
	name   string
	schema proto.Message
	data   []byte
}

func awkwardInputs(size int) []awkwardInput {
	repeated := func(units ...[]byte) []byte {
		unit := slices.Concat(units...)
		return bytes.Repeat(unit, size/len(unit))
	}
	x, proto3, proto2 := []byte("x"), new(testpb.Proto3), new(testpb.Proto2)
	return []awkwardInput{
		{"empty elements", proto3, repeated(field(children))},
		{"alternating lists", proto3, repeated(field(children), field(list, x))},
		{"lists of one in each element", proto3, repeated(field(children, field(children), field(list)))},
		{"a list that merges", proto3, repeated(field(child, field(list, x)))},
		{"an overwritten string", proto3, repeated(field(text, x, x))},
		{"an overwritten payload", proto3, repeated(field(data, make([]byte, 20<<10)))},
		{"a oneof that flips", proto3, repeated(field(chosenChild), field(chosenData, x))},
		{"one map key", proto3, repeated(field(byName, field(key, x, x, x, x), field(value, x)))},
		{"maps of one key", proto3, repeated(field(children, bytes.Repeat(field(byName, field(key, x, x, x, x), field(value, x)), 250)))},
		{"unknown fields", proto3, repeated(varint(50, 1), field(data))},
		{"nested unknown groups", proto3, repeated(grouped(50, grouped(50, grouped(50))))},
		{"one long unknown group", proto3, grouped(50, repeated(varint(1, 1)))},
		{"deep nesting", proto3, repeated(field(children, nest(5000, nil)))},
		{"too deep at the end", proto3, append(repeated(field(children)), nest(10_001, nil)...)},
		{"invalid at the end", proto3, append(repeated(field(children, field(data, x))), 0x80)},
		{"a list that is cut short", proto3, append(repeated(field(children)), protowire.AppendVarint(tag(children, protowire.BytesType), 1<<30)...)},
		{"lists that only look long", proto3, repeated(field(children, bytes.Repeat(field(list, make([]byte, 30)), 550), field(data, make([]byte, 2000))))},
		{"groups between fields", proto2, repeated(grouped(group), field(data, x))},
		{"extensions between fields", proto2, repeated(field(100, x), field(list, x))},
	}
}

// decoders returns the ways to decode in, by name. Each allocates a new message.
func (in awkwardInput) decoders() map[string]func() {
	frames, r := testutil.Frames(in.data), newRig(0)
	blank := func() proto.Message { return in.schema.ProtoReflect().New().Interface() }
	// These may fail. The comparisons check their results.
	decoders := map[string]func(){"library": func() { _ = encoding.GetCodecV2(grpcproto.Name).Unmarshal(frames, blank()) }}
	for _, mode := range []mode{modes[0], modes[1], modes[4]} {
		coder := r.exact
		if mode.bulk {
			coder = r.bulk
		}
		decoders[mode.name] = func() {
			loan, _ := coder.Decode(frames, blank(), table.Of(in.schema), mode.lending)
			loan.Memory.Abandon() // so that each run pays for all its memory
		}
	}
	return decoders
}

func TestMemoryStaysWithinTwiceTheLibrarys(t *testing.T) {
	testutil.SkipAllocationTest(t)
	for _, size := range []int{20_000, 200_000} {
		for _, in := range awkwardInputs(size) {
			decoders := in.decoders()
			library := testutil.BytesPerRun(1, decoders["library"])
			delete(decoders, "library")
			for name, decode := range decoders {
				// Invalid input is decoded twice, by the table and then by the library, so it comes close
				// to the bound. The slack is for a chunk that is left part empty in each segment, and for
				// the buffer that joins frames, which a collection may have taken.
				slack := library/8 + 2*size
				if allocated := testutil.BytesPerRun(1, decode); allocated > 2*library+slack {
					t.Errorf("%s, %d bytes: %s allocates %d, and the library %d", in.name, size, name, allocated, library)
				}
			}
		}
	}
}

func TestListAcrossFramesIsSizedOnce(t *testing.T) {
	const values = 1000
	run := bytes.Repeat(field(children, field(data, make([]byte, 300))), values)
	for name, test := range map[string]struct {
		data      []byte
		maxUnused int
	}{
		"the whole message": {run, values / 10},
		// The guess is wrong, and may waste half of one frame, in pointers.
		"before a payload": {slices.Concat(run[:len(run)/10], field(data, make([]byte, 4<<20))), 16 << 10 / 2 / (bits.UintSize / 8)},
	} {
		m := new(testpb.Proto3)
		if _, err := newRig(0).exact.Decode(testutil.Frames(test.data), m, table.Of(m), message.LendNothing); err != nil {
			t.Fatal(err)
		}
		if unused := cap(m.GetChildren()) - len(m.GetChildren()); unused > test.maxUnused {
			t.Errorf("%s: a list of %d has room for %d more", name, len(m.GetChildren()), unused)
		}
	}
}

func BenchmarkAwkwardInput(b *testing.B) {
	for _, size := range []int{400_000, 4_000_000} {
		for _, in := range awkwardInputs(size) {
			decoders := in.decoders()
			for _, name := range slices.Sorted(maps.Keys(decoders)) {
				b.Run(fmt.Sprintf("size=%d/input=%s/mode=%s", size, in.name, name), func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						decoders[name]()
					}
				})
			}
		}
	}
}
