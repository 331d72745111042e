package codec_test

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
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

func tag(number protowire.Number, kind protowire.Type) []byte {
	return protowire.AppendTag(nil, number, kind)
}

func field(number protowire.Number, contents ...[]byte) []byte {
	return protowire.AppendBytes(tag(number, protowire.BytesType), slices.Concat(contents...))
}

func varint(number protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(tag(number, protowire.VarintType), n)
}

func grouped(number protowire.Number, contents ...[]byte) []byte {
	return slices.Concat(tag(number, protowire.StartGroupType), slices.Concat(contents...), tag(number, protowire.EndGroupType))
}

// overlong encodes n in width bytes.
func overlong(n uint64, width int) (encoded []byte) {
	for range width - 1 {
		encoded = append(encoded, byte(n)|0x80)
		n >>= 7
	}
	return append(encoded, byte(n))
}

// nest puts inner under depth levels of the child field, in linear time.
func nest(depth int, inner []byte) []byte {
	levels := [][]byte{inner}
	for size := len(inner); len(levels) <= depth; size += len(levels[len(levels)-1]) {
		levels = append(levels, protowire.AppendVarint(tag(child, protowire.BytesType), uint64(size)))
	}
	slices.Reverse(levels)
	return slices.Concat(levels...)
}

// edgeCases has an input for each rule of decoding that lifting could break.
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

func TestDepthLimitEqualsTheLibrary(t *testing.T) {
	payload := field(data, testutil.Pattern(1, 4<<20)) // large enough to be worth the descent
	for depth, valid := range map[int]bool{9_999: true, 10_000: false, 1_000_000: false} {
		m := payloadSchemas[0].New()
		loan, err := rigs[2].borrow(testutil.Frames(nest(depth, payload)), m.Interface())
		if (err == nil) != valid || loan.Empty() == valid {
			t.Errorf("depth %d: error %v, lifted %v", depth, err, !loan.Empty())
		}
	}
	for _, depth := range []int{9_998, 9_999} { // a map entry takes a level
		compare(t, rigs[2], payloadSchemas[0], nest(depth, field(byName, field(value, testutil.Pattern(1, 2000)))), []int{})
	}
}

func TestSignallingNaNInAMapEqualsTheLibrary(t *testing.T) {
	const boolToFloat = 54
	input := field(boolToFloat, protowire.AppendFixed32(tag(value, protowire.Fixed32Type), 0x7fa00000))
	_, scope := rebuf.New().NewScope(t.Context())
	defer scope.Close()
	got, want := new(testpb.Kinds), new(testpb.Kinds)
	if err := errors.Join(scope.Unmarshal(input, got), proto.Unmarshal(input, want)); err != nil {
		t.Fatal(err)
	}
	if got, want := math.Float32bits(got.GetBoolToFloat()[false]), math.Float32bits(want.GetBoolToFloat()[false]); got != want {
		t.Errorf("bits = %#x, want %#x", got, want)
	}
	compareEncoding(t, rigs[2], &testpb.Kinds{BoolToFloat: map[bool]float32{true: math.Float32frombits(0x7fa00000)}}, nil)
}
