package table_test

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// The field numbers that the payloadSchemas have in common.
const (
	data        = 1
	list        = 3
	child       = 4
	children    = 5
	byName      = 6
	byNumber    = 7
	chosenData  = 8
	chosenChild = 9
	chosenOther = 10
	group       = 11
	text        = 14
	key, value  = 1, 2
)

var tag, field, varint, grouped = testutil.Tag, testutil.Field, testutil.Varint, testutil.Group

func nest(depth int, inner []byte) []byte { return testutil.Nest(child, depth, inner) }

// overlong encodes n in width bytes.
func overlong(n uint64, width int) (encoded []byte) {
	for range width - 1 {
		encoded = append(encoded, byte(n)|0x80)
		n >>= 7
	}
	return append(encoded, byte(n))
}

// edgeCases has an input for each rule of decoding that the table could break.
func edgeCases() map[string][]byte {
	a, b, c := testutil.Pattern(1, 1500), testutil.Pattern(2, 1100), testutil.Pattern(3, 1025)
	small, join := []byte("small"), slices.Concat[[]byte]
	return map[string][]byte{
		"empty":                          nil,
		"one payload among small fields": join(field(data, small), field(list, small), field(data, a), field(2, small), field(text, small), field(chosenData, small)),
		"one payload and a longer rest":  join(field(data, a), field(text, bytes.Repeat(small, 50))),
		"one payload in a group":         join(field(data, small), grouped(group, field(data, a))),
		"one payload, unknown fields":    join(field(data, a), varint(50, 1), field(100, small)),
		"overwritten after many fields":  join(field(data, a), bytes.Repeat(varint(15, 1), 100), field(data, small)),
		"last wins":                      join(field(data, a), field(data, b)),
		"last wins though small":         join(field(data, a), field(data, small)),
		"last wins though empty":         join(field(data, a), field(data), field(2, a), field(2)),
		"list order":                     join(field(list, small), field(list, a), field(list), varint(list, 1), field(list, b)),
		"messages merge":                 join(field(child, field(data, a), field(list, b)), field(child, field(list, small)), field(child, field(list, c))),
		"small merge overrides":          join(field(child, field(data, a)), field(child, field(data, small))),
		"elements do not merge":          join(field(children), field(children, field(data, a)), field(children, field(list, b))),
		"oneof starts afresh":            join(field(chosenChild, field(data, a)), field(chosenData, b), field(chosenChild, field(list, c))),
		"oneof sibling discards":         join(field(chosenData, a), field(chosenOther, small), grouped(chosenOther)),
		"oneof wrong type keeps":         join(field(chosenData, a), varint(chosenChild, 1)),
		"map key repeats":                join(field(byName, field(key, small), field(value, a)), field(byName, field(key, small), field(value, b))),
		"map key repeats without value":  join(field(byName, field(key, small), field(value, a)), field(byName, field(key, small))),
		"map key last or missing":        join(field(byName, field(value, a), field(key, small)), field(byName, field(value, b))),
		"map value repeats":              field(byNumber, field(value, field(data, a)), varint(key, 7), field(value, field(list, b)), field(3, c)),
		"map key is long":                field(byName, field(key, bytes.Repeat(small, 300)), field(value, a)),
		"unknown fields":                 join(field(50, a), varint(data, 1), field(data, b), grouped(data, field(data, c)), field(51, small)),
		"group has its own numbers":      join(field(data, a), grouped(group, field(data, b), field(child, field(data, c))), field(list, c)),
		"extensions around 1 KiB":        join(field(children, field(100, a[:1019])), field(children, field(100, b[:1020])), field(children, field(100, c[:1021])), field(children, field(100, small))),
		"group as bytes":                 join(field(group, field(data, a)), field(list, b)),
		"group never ends":               join(field(data, a), tag(group, protowire.StartGroupType), field(data, b)),
		"group ends wrongly":             join(tag(group, protowire.StartGroupType), tag(12, protowire.EndGroupType), field(data, b)),
		"group ends unopened":            join(field(data, a), tag(group, protowire.EndGroupType), field(data, b)),
		"extensions":                     join(field(100, a), field(101, field(data, b)), field(data, c), field(102, a)),
		"required present":               field(13, field(data, a)),
		"required missing":               field(13, field(child, field(data, a))),
		"closed enum":                    join(varint(16, 9), field(data, a)),
		"invalid UTF-8":                  join(field(data, a), field(text, []byte{0xff})),
		"long invalid UTF-8":             field(child, field(text, a), field(data, b)),
		"empty string last":              join(field(data, a), field(text)),
		"overlong varints":               join(overlong(child<<3|2, 5), overlong(1511, 10), tag(data, protowire.BytesType), overlong(1500, 10), a),
		"length overflows":               join(tag(data, protowire.BytesType), bytes.Repeat([]byte{0xff}, 9), []byte{2}, a),
		"field zero":                     join(field(data, a), field(0, b)),
		"largest field":                  field(protowire.MaxValidNumber, a),
		"field wraps to a known one":     join(protowire.AppendVarint(nil, (1<<32+data)<<3|2), protowire.AppendBytes(nil, a)),
		"truncated":                      field(child, field(data, a))[:1400],
		"inner overruns outer":           join(field(child, field(data, a)[:1400]), field(data, b)),
		"trailing byte":                  append(field(data, a), 0x80),
		"lengths change width":           field(child, field(child, field(data, a), field(text, bytes.Repeat(small, 20)))),
	}
}

func TestEdgeCasesEqualTheLibrary(t *testing.T) {
	for name, input := range edgeCases() {
		t.Run(name, func(t *testing.T) {
			for _, schema := range payloadSchemas {
				t.Log(schemaName(schema))
				compare(t, rigs[0], schema, input, []int{})
				compare(t, rigs[1], schema, input, []int{1})
				compare(t, rigs[2], schema, input, []int{2, 0, 700})
			}
		})
	}
}

// Each kind of field is cut at each of its bytes, and between fields.
func TestEveryFrameBoundaryEqualsTheLibrary(t *testing.T) {
	for _, schema := range schemas[:len(schemas)/2] {
		messages := rapid.Custom(func(t *rapid.T) []byte { return drawMessage(t, schema.Descriptor(), 3) })
		for seed, compared := 0, 0; compared < 300; seed++ {
			input := messages.Example(seed)
			for at := 0; at < len(input) && len(input) < 150; at++ {
				compareDecoding(t, rigs[seed%2], schema, input, []int{at, len(input)})
				compared++
			}
		}
	}
}

// Long lists are read 64 bytes at a time, so each varint is tried at every place in those, and after them.
func TestEveryPackedVarintEqualsTheLibrary(t *testing.T) {
	odd := [][]byte{{0x80}, overlong(1, 11), overlong(1, 80), append(bytes.Repeat([]byte{0xff}, 9), 2)}
	for width := 1; width <= 10; width++ {
		odd = append(odd, overlong(1, width), protowire.AppendVarint(nil, math.MaxUint64>>max(64-7*width, 0)))
	}
	fields := new(testpb.Kinds).ProtoReflect().Descriptor().Fields()
	for _, name := range []protoreflect.Name{"list_int32", "list_sint32", "list_uint64", "list_sint64", "list_bool"} {
		for _, unusual := range odd {
			for before := range 140 {
				after := bytes.Repeat([]byte{0x85, 3, 0}, (139-before)/3)
				input := field(fields.ByName(name).Number(), bytes.Repeat([]byte{7}, before), unusual, after)
				got, want := new(testpb.Kinds), new(testpb.Kinds)
				err := proto.Unmarshal(input, want)
				_, ok := table.Decode(table.Of(got), []table.Whole{input}, got, new(table.DecodeOptions))
				mayDecline := err != nil || name == "list_bool"
				if ok && (err != nil || !proto.Equal(got, want)) || !ok && !mayDecline {
					t.Fatalf("%s, %x after %d bytes: the table gave %v (%t), and the library %v (%v)", name, unusual, before, got, ok, want, err)
				}
			}
		}
	}
}

func TestDepthLimitEqualsTheLibrary(t *testing.T) {
	leaf := field(data, testutil.Pattern(1, 2000))
	for _, depth := range []int{9_988, 9_989, 9_990, 9_999, 10_000, 1_000_000} {
		compareDecoding(t, rigs[2], payloadSchemas[0], nest(depth, leaf), []int{16 << 10})
	}
	for _, depth := range []int{9_998, 9_999} { // a map entry takes a level
		compareDecoding(t, rigs[2], payloadSchemas[0], nest(depth, field(byName, field(value, leaf))), []int{})
	}
}

func TestSignallingNaNInAMapEqualsTheLibrary(t *testing.T) {
	const boolToFloat = 54
	input := field(boolToFloat, protowire.AppendFixed32(tag(value, protowire.Fixed32Type), 0x7fa00000))
	got, want := new(testpb.Kinds), new(testpb.Kinds)
	_, err := rigs[0].exact.Decode(testutil.Frames(input), got, table.Of(got), message.LendNothing)
	if err := errors.Join(err, proto.Unmarshal(input, want)); err != nil {
		t.Fatal(err)
	}
	if got, want := math.Float32bits(got.GetBoolToFloat()[false]), math.Float32bits(want.GetBoolToFloat()[false]); got != want {
		t.Errorf("bits = %#x, want %#x", got, want)
	}
	compareEncoding(t, rigs[2], &testpb.Kinds{BoolToFloat: map[bool]float32{true: math.Float32frombits(0x7fa00000)}}, nil)
}

// A fallback is always right, so the comparisons alone would pass if the tables did nothing.
func TestTheTablesDoTheWork(t *testing.T) {
	input := slices.Concat(field(data, []byte("x")), field(children, field(data, []byte("y"))), field(byName, field(key, []byte("k"))))
	for _, m := range []proto.Message{&testpb.Proto3{}, &testpb.Proto2{}, &testpb.Open{}, &testpb.Hybrid{}, &testpb.Opaque{}} {
		if _, ok := table.Decode(table.Of(m), []table.Whole{input}, m, new(table.DecodeOptions)); !ok {
			t.Errorf("%T was not decoded", m)
		}
	}
	for _, schema := range schemas[:len(schemas)/2] {
		m := schema.New().Interface()
		if _, lazy := m.(*testpb.Lazy); lazy {
			continue
		}
		e := table.Of(m).Encode(m, rigs[0].heap, table.EncodeOptions{AllowPartial: true})
		if e == nil || !table.Of(m).Decodes() {
			t.Fatalf("%T has no table", m)
		}
		e.Release()
	}
}
