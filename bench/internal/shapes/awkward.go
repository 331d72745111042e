package shapes

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

const kib = 1 << 10

// Awkward are the shapes that are mostly lists, maps, strings or nesting.
var Awkward = []Shape{
	{Name: "list-1k", Make: one(func() proto.Message { return list(500, 1100) })},
	{Name: "list-2k", Make: one(func() proto.Message { return list(500, 2000) })},
	{Name: "list-4k", Make: one(func() proto.Message { return list(128, 4*kib) })},
	{Name: "list-8k", Make: one(func() proto.Message { return list(64, 8*kib) })},
	{Name: "list-17k", Make: one(func() proto.Message { return list(32, 17*kib) })},
	{Name: "list-one-piece", Make: one(func() proto.Message { return list(7, 2*kib) }), OnePiece: true},
	{Name: "list-large-one-piece", Make: one(func() proto.Message { return list(32, 17*kib) }), OnePiece: true},
	{Name: "list-dynamic", Make: one(func() proto.Message { return dynamic(list(32, 17*kib)) })},
	{Name: "map-2k", Make: one(func() proto.Message { return table(256, 2*kib) })},
	{Name: "map-17k", Make: one(func() proto.Message { return table(32, 17*kib) })},
	{Name: "string-512k", Make: one(func() proto.Message { return text(512 * kib) })},
	{Name: "string-20k", Make: one(func() proto.Message { return text(20 * kib) })},
	{Name: "packed-small", Make: one(func() proto.Message { return packed(7) })},
	{Name: "packed-mixed", Make: one(func() proto.Message { return packed(40) })},
	{Name: "deep", Make: one(func() proto.Message { return nested(1000, 20*kib) })},
	{Name: "deep-30", Make: one(func() proto.Message { return nested(30, 20*kib) })},
}

func one(build func() proto.Message) func() []proto.Message {
	return func() []proto.Message { return []proto.Message{build()} }
}

func list(count, size int) proto.Message {
	batch := new(testpb.Batch)
	for i := range count {
		batch.Blobs = append(batch.Blobs, &testpb.Blob{Id: int64(i), Data: testutil.Pattern(i, size)})
	}
	return batch
}

func table(count, size int) proto.Message {
	m := &testpb.Proto3{ByName: make(map[string][]byte)}
	for i := range count {
		m.ByName[fmt.Sprint("key", i)] = testutil.Pattern(i, size)
	}
	return m
}

// packed returns 50,000 varints, each of a random length up to so many bits.
func packed(maxBits int) proto.Message {
	m, random := new(testpb.Kinds), rand.New(rand.NewPCG(1, 2))
	for range 50_000 {
		m.ListInt64 = append(m.ListInt64, random.Int64N(2<<random.IntN(maxBits)))
	}
	return m
}

func text(size int) proto.Message { return &testpb.Blob{Note: strings.Repeat("word", size/4)} }

func nested(depth, size int) proto.Message {
	m := &testpb.Proto3{Data: testutil.Pattern(1, size)}
	for range depth {
		m = &testpb.Proto3{Child: m}
	}
	return m
}

func dynamic(generated proto.Message) proto.Message {
	m := dynamicpb.NewMessage(generated.ProtoReflect().Descriptor())
	proto.Merge(m, generated)
	return m
}
