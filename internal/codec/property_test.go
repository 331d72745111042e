package codec_test

import (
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
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "250", "rapid.nofailfile": "true"} {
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
	for range rapid.IntRange(0, 2*depth).Draw(t, "fields") {
		f := fields[rapid.IntRange(0, len(fields)-1).Draw(t, "field")]
		number := f.Number()
		if rarely(t, 40) { // another field's type, or an unknown field
			number = protowire.Number(rapid.IntRange(1, 22).Draw(t, "number"))
		}
		encoded = append(encoded, drawField(t, f, number, depth)...)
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
		if contents = []byte(rapid.SampledFrom([]string{"", "a", "é"}).Draw(t, "text")); rarely(t, 50) {
			contents = []byte{0xff}
		}
	case protoreflect.DoubleKind:
		return protowire.AppendFixed64(tag(number, protowire.Fixed64Type), rapid.Uint64().Draw(t, "bits"))
	case protoreflect.Fixed32Kind, protoreflect.FloatKind:
		return protowire.AppendFixed32(tag(number, protowire.Fixed32Type), rapid.Uint32().Draw(t, "bits"))
	default:
		return varint(number, rapid.Uint64Range(0, 2).Draw(t, "integer"))
	}
	if rarely(t, 10) {
		return slices.Concat(tag(number, protowire.BytesType), overlong(uint64(len(contents)), 7), contents)
	}
	return field(number, contents)
}

func TestAnyInputEqualsTheLibrary(t *testing.T) {
	for _, schema := range schemas {
		t.Run(schemaName(schema), rapid.MakeCheck(func(t *rapid.T) {
			input := drawMessage(t, schema.Descriptor(), 4)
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
