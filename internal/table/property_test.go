package table_test

import (
	"bytes"
	"flag"
	"os"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"pgregory.net/rapid"

	"github.com/rebuf/rebuf/internal/testutil"
)

// TestMain seeds the property tests. Flags on the command line still apply.
func TestMain(m *testing.M) {
	checks := "100"
	if testutil.Race { // each takes ten times as long
		checks = "20"
	}
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": checks, "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// rarely is true about once in n. (Rapid's own integers favour their bounds.)
func rarely(t *rapid.T, n uint32) bool {
	return rapid.Uint32().Draw(t, "chance")*2654435761>>8%n == 1
}

// drawMessage returns fields of desc in any order, with repeats and oddities.
func drawMessage(t *rapid.T, desc protoreflect.MessageDescriptor, depth int) (encoded []byte) {
	var fields []protoreflect.FieldDescriptor
	for i := range desc.Fields().Len() {
		fields = append(fields, desc.Fields().Get(i))
	}
	for number := range protowire.Number(3) {
		if extension, err := protoregistry.GlobalTypes.FindExtensionByNumber(desc.FullName(), 100+number); err == nil {
			fields = append(fields, extension.TypeDescriptor())
		}
	}
	if len(fields) == 0 {
		return nil
	}
	for range rapid.IntRange(0, 2*depth).Draw(t, "fields") {
		f := fields[rapid.Uint32().Draw(t, "field")*2654435761>>8%uint32(len(fields))]
		number := f.Number()
		if rarely(t, 40) { // another field's type, or an unknown field
			number = protowire.Number(rapid.IntRange(1, 22).Draw(t, "number"))
		}
		encoded = append(encoded, drawField(t, f, number, depth)...)
		if rarely(t, 4) { // a run, as in a list
			encoded = append(encoded, drawField(t, f, number, depth)...)
		}
	}
	return encoded
}

func drawField(t *rapid.T, f protoreflect.FieldDescriptor, number protowire.Number, depth int) []byte {
	var contents []byte
	switch f.Kind() {
	case protoreflect.GroupKind:
		return grouped(number, drawMessage(t, f.Message(), depth-1))
	case protoreflect.MessageKind:
		contents = drawMessage(t, f.Message(), depth-1)
	case protoreflect.BytesKind:
		size := rapid.SampledFrom([]int{1025, 1500, 0, 1, 20, 127, 1024, 16384}).Draw(t, "size")
		contents = testutil.Pattern(rapid.IntRange(0, 1<<20).Draw(t, "seed"), size)
	case protoreflect.StringKind:
		letter := rapid.SampledFrom([]string{"a", "b", "é"}).Draw(t, "letter")
		contents = bytes.Repeat([]byte(letter), rapid.SampledFrom([]int{1, 0, 3, 5, 9, 30, 70, 1100}).Draw(t, "letters"))
		if len(contents) > 0 && rarely(t, 25) {
			contents[rapid.IntRange(0, len(contents)-1).Draw(t, "at")] = 0xff
		}
	default:
		wireType, value := drawNumber(t, f.Kind())
		if !f.IsList() || rarely(t, 3) {
			return append(tag(number, wireType), value...)
		}
		for range rapid.SampledFrom([]int{0, 1, 2, 5, 9, 70}).Draw(t, "packed") {
			_, value = drawNumber(t, f.Kind())
			contents = append(contents, value...)
		}
	}
	if rarely(t, 10) {
		return slices.Concat(tag(number, protowire.BytesType), overlong(uint64(len(contents)), 7), contents)
	}
	return field(number, contents)
}

// oddBits are the numbers at which conversions turn, and floats of -0 and signalling NaN.
var oddBits = []uint64{0, 1, 2, 127, 128, 1 << 31, 1<<32 - 1, 1 << 32, 1 << 63, 1<<64 - 1, 0x7fa00000, 0x7ff4 << 48}

func drawNumber(t *rapid.T, kind protoreflect.Kind) (protowire.Type, []byte) {
	bits := rapid.OneOf(rapid.SampledFrom(oddBits), rapid.Uint64()).Draw(t, "bits")
	if rarely(t, 2) { // every length of varint
		bits >>= rapid.IntRange(0, 63).Draw(t, "shift")
	}
	switch kind {
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type, protowire.AppendFixed64(nil, bits)
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type, protowire.AppendFixed32(nil, uint32(bits))
	}
	return protowire.VarintType, protowire.AppendVarint(nil, bits)
}

func TestAnyInputEqualsTheLibrary(t *testing.T) {
	for _, schema := range schemas {
		t.Run(schemaName(schema), rapid.MakeCheck(func(t *rapid.T) {
			input := drawMessage(t, schema.Descriptor(), 4)
			if rarely(t, 3) { // long enough for bulk to cut into segments, and for the encoder to chain buffers
				input = bytes.Repeat(input, 1+rapid.IntRange(0, 50_000).Draw(t, "length")/(len(input)+100))
			}
			if len(input) > 0 && rarely(t, 8) {
				input[rapid.IntRange(0, len(input)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "damage")
			}
			if rarely(t, 20) {
				input = input[:rapid.IntRange(0, len(input)).Draw(t, "truncation")]
			}
			cuts := rapid.SliceOfN(rapid.IntRange(0, 3000), 0, 5).Draw(t, "cuts")
			compare(t, rigs[rapid.IntRange(0, len(rigs)-1).Draw(t, "rig")], schema, input, cuts)
		}))
	}
}
