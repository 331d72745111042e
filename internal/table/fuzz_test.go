package table_test

import (
	"bytes"
	"maps"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"
)

// FuzzCodec starts from bytes, which are mostly odd or invalid.
func FuzzCodec(f *testing.F) {
	cases := edgeCases()
	for i, name := range slices.Sorted(maps.Keys(cases)) {
		f.Add(cases[name], []byte{7, 255}, uint8(i%len(payloadSchemas)), uint8(i))
	}
	for i := range payloadSchemas { // short enough for mutations to reach the structure
		x := []byte("x")
		f.Add(slices.Concat(
			field(data, x), field(children, field(list, x)), field(byName, field(key, x), field(value, x)),
			field(byNumber, field(value, field(data, x))), field(chosenChild, field(child, field(chosenData, x))), grouped(group, field(data, x)),
		), []byte{1}, uint8(i), uint8(0))
	}
	for i, schema := range schemas {
		messages := rapid.Custom(func(t *rapid.T) []byte { return drawMessage(t, schema.Descriptor(), 3) })
		for seed := range 8 {
			if input := messages.Example(seed); len(input) < 500 {
				f.Add(input, []byte{}, uint8(i), uint8(2))
			}
		}
	}
	f.Fuzz(func(t *testing.T, input, cuts []byte, schema, rig uint8) {
		if rig >= 128 && len(input) < 2000 { // a message that is long enough for bulk to cut into segments
			input = bytes.Repeat(input, 1+(int(rig)-127)*80/(len(input)+1))
		}
		compare(t, rigs[int(rig)%len(rigs)], schemas[int(schema)%len(schemas)], input, cuts)
	})
}

// FuzzEncoding starts from structs, with what no decoding leaves: nil messages in lists and
// maps, empty lists, nil oneof wrappers, invalid strings and missing required fields.
func FuzzEncoding(f *testing.F) {
	f.Add(slices.Repeat([]byte("a seed for the draws"), 200))
	f.Fuzz(rapid.MakeFuzz(checkAnyStruct))
}

func TestAnyStructEncodesAsInTheLibrary(t *testing.T) { rapid.Check(t, checkAnyStruct) }

func checkAnyStruct(t *rapid.T) {
	schema := rapid.SampledFrom(schemas).Draw(t, "schema")
	m := schema.New().Interface()
	// What was decoded before an error is a message too.
	input := drawMessage(t, schema.Descriptor(), 4)
	if panics(func() { _ = proto.Unmarshal(input, m) }) {
		return
	}
	disturb(t, m)
	if panics(func() { _, _ = proto.Marshal(m) }) {
		return
	}
	compareEncoding(t, rigs[2], m, nil)
	if !panics(func() { proto.Clone(m) }) {
		compareClone(t, rigs[2], m)
	}
}
