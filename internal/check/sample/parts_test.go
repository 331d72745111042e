package sample

import (
	"runtime"
	"slices"
	"testing"
	"weak"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/table"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestDryRunWatchesWhatAnArenaWouldHold(t *testing.T) {
	type kinds = testpb.Kinds
	for name, test := range map[string]struct {
		message proto.Message
		parts   int
	}{
		"scalars":            {&kinds{OneInt32: 1, OneString: "text"}, 0},
		"empty bytes":        {&kinds{MaybeBytes: []byte{}}, 0},
		"tiny bytes":         {&kinds{OneBytes: []byte("key")}, 1},
		"optional values":    {&kinds{MaybeBool: proto.Bool(true), MaybeString: proto.String("text")}, 2},
		"lists":              {&kinds{ListInt32: []int32{1, 2}, ListBytes: [][]byte{{1}, {}}}, 3},
		"a oneof of numbers": {&kinds{First: &testpb.Kinds_FirstInt32{FirstInt32: 5}}, 1},
		"a oneof of bytes":   {&kinds{First: &testpb.Kinds_FirstBytes{FirstBytes: []byte{1}}}, 2},
		"a map's messages":   {&kinds{StringToKinds: map[string]*kinds{"a": {OneBytes: []byte{1}}}}, 2},
		"a map's bytes":      {&kinds{Int64ToBytes: map[int64][]byte{1: {1}, 2: make([]byte, 16)}}, 2},
		"too many":           {&kinds{ListBytes: slices.Repeat([][]byte{{1}}, 100)}, maxWatched},
		"the opaque API": {
			testpb.OpaqueKinds_builder{OneBytes: []byte{1}, Child: new(testpb.OpaqueKinds)}.Build(), 2,
		},
	} {
		t.Run(name, func(t *testing.T) {
			data, _ := proto.Marshal(test.message)
			m := test.message.ProtoReflect().New().Interface()
			if _, ok := table.Decode(table.Of(m), []table.Whole{data}, m, &table.DecodeOptions{MinAllocation: MinAllocation}); !ok {
				t.Fatal("the table gave up")
			}
			neighbours := []*byte{new(byte), new(byte)} // which would share the batches of m's tiny parts
			var watched []weak.Pointer[byte]
			if message := new(Sampler).NewMessage(m, table.Of(m), 1<<10); message != nil {
				watched = message.sample.parts
			}
			if len(watched) != test.parts {
				t.Errorf("%d parts, want %d", len(watched), test.parts)
			}
			runtime.GC()
			if slices.ContainsFunc(watched, func(p weak.Pointer[byte]) bool { return p.Value() == nil }) {
				t.Error("a part was collected before its message")
			}
			if !proto.Equal(m, test.message) {
				t.Errorf("the message has become %v", m)
			}
			testutil.CollectUntil(t, "the parts are collected", func() bool {
				return !slices.ContainsFunc(watched, func(p weak.Pointer[byte]) bool { return p.Value() != nil })
			})
			runtime.KeepAlive(neighbours)
		})
	}
}

func TestLongListDoesNotCrowdOutAHeader(t *testing.T) {
	m := &testpb.Kinds{OneBytes: make([]byte, MinAllocation), ListBytes: slices.Repeat([][]byte{make([]byte, MinAllocation)}, 10_000)}
	if watched := new(Sampler).NewMessage(m, table.Of(m), 1<<10).sample.parts; !slices.Contains(watched, weak.Make(&m.OneBytes[0])) {
		t.Error("the header is not watched")
	}
}
