package wire_test

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/internal/wire"
)

// referenceFields lists with protowire what Fields should find.
func referenceFields(data []byte, minLength int) (fields []wire.Field) {
	for at, groups := 0, 0; at < len(data) && groups >= 0; {
		tag, n := protowire.ConsumeVarint(data[at:])
		if n < 0 {
			break
		}
		at += n
		switch kind := protowire.Type(tag & 7); kind {
		case protowire.StartGroupType:
			groups++
		case protowire.EndGroupType:
			groups--
		default:
			if n = protowire.ConsumeFieldValue(1, kind, data[at:]); n < 0 {
				return fields
			}
			if contents, _ := protowire.ConsumeBytes(data[at:]); kind == protowire.BytesType && len(contents) >= minLength {
				fields = append(fields, wire.Field{Number: tag >> 3, Prefix: at, Length: len(contents), InGroup: groups > 0})
			}
			at += n
		}
	}
	return fields
}

func FuzzReader(f *testing.F) {
	overflow := append(bytes.Repeat([]byte{0xff}, 9), 2)
	for _, data := range [][]byte{
		nil,
		[]byte("\x0a\x03abc\x10\x96\x01\x1d1234\x2112345678\x2a\x04defg"),
		[]byte("\x8a\x80\x00\x83\x80\x00abc"),      // overlong tag and length
		[]byte("\x0b\x0a\x03abc\x0c\x0a\x03def"),   // a group
		[]byte("\x0c\x0a\x03abc"),                  // an end with no start
		[]byte("\x0a\xff\xff\xff\xff\x0fabcdefgh"), // a lying length
		[]byte("\x0e\x0a\x03abc"),                  // a reserved wire type
		append(bytes.Repeat([]byte{0xff}, 9), 1),
		overflow,
		slices.Concat([]byte{8}, overflow, []byte("\x0a\x03abc")),
	} {
		for _, cuts := range [][]byte{nil, {1}, {0, 2, 3}} {
			f.Add(data, cuts, uint8(1), uint8(0))
			f.Add(data, cuts, uint8(0), uint8(2))
		}
	}
	f.Fuzz(func(t *testing.T, data, cuts []byte, extraLength, trim uint8) {
		pieces := testutil.Cut(data, cuts)

		r := wire.NewReader(pieces)
		want, n := protowire.ConsumeVarint(data)
		if got, ok := r.Varint(); ok != (n > 0) || ok && (got != want || r.Offset() != n) {
			t.Errorf("Varint = %d, %v at %d; want %d at %d", got, ok, r.Offset(), want, n)
		}

		r = wire.NewReader(pieces)
		end, minLength, budget := max(len(data)-int(trim), 0), 1+int(extraLength), len(data)
		var found []wire.Field
		for fields := r.Fields(end); ; {
			field, ok := fields.Next(minLength, &budget)
			if r.Offset() > end {
				t.Fatalf("read to %d, past the end at %d", r.Offset(), end)
			}
			if !ok {
				break
			}
			found = append(found, field)
			half := data[r.Offset():][:field.Length/2]
			if got := r.Append(nil, len(half)); !bytes.Equal(got, half) {
				t.Errorf("contents = %x, want %x", got, half)
			}
		}
		if want := referenceFields(data[:end], minLength); !slices.Equal(found, want) {
			t.Errorf("fields = %v, want %v", found, want)
		}
	})
}

func TestFieldsStopAtTheBudget(t *testing.T) {
	data := []byte("\x08\x01\x08\x02\x0a\x03abc")
	for budget, want := range []bool{false, false, false, true} {
		r := wire.NewReader(testutil.Frames(data))
		fields := r.Fields(len(data))
		if _, found := fields.Next(3, &budget); found != want || budget != 0 {
			t.Errorf("found = %v with %d left, want %v with none", found, budget, want)
		}
	}
}
