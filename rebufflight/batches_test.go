package rebufflight_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebufflight"
)

// rows makes a column of numbers large enough to be sent by reference.
const rows = 4 << 10

func series(count int, build func(seed int) arrow.RecordBatch) []arrow.RecordBatch {
	batches := make([]arrow.RecordBatch, count)
	for i := range batches {
		batches[i] = build(i)
	}
	return batches
}

func batchOf(columns ...arrow.Array) arrow.RecordBatch {
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		fields[i] = arrow.Field{Name: fmt.Sprint("column ", i), Type: column.DataType(), Nullable: true}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(columns[0].Len()))
}

// randomColumn does not compress.
func randomColumn(seed, length int) arrow.Array {
	values := memory.NewBufferBytes(testutil.Pattern(seed, length*8))
	data := array.NewData(arrow.PrimitiveTypes.Int64, length, []*memory.Buffer{nil, values}, nil, 0, 0)
	return array.MakeFromData(data)
}

func textColumn(seed, length int) arrow.Array {
	builder := array.NewStringBuilder(memory.DefaultAllocator)
	for i := range length {
		builder.Append(fmt.Sprint("word ", i, " of list ", seed))
	}
	return builder.NewArray()
}

func plainBatch(seed int) arrow.RecordBatch {
	return batchOf(randomColumn(seed, rows), textColumn(seed, rows))
}

func wideBatch(seed int) arrow.RecordBatch {
	columns := make([]arrow.Array, 200)
	for i := range columns {
		columns[i] = randomColumn(seed*len(columns)+i, 8)
	}
	return batchOf(columns...)
}

func dictionaryBatch(seed int, words arrow.Array) arrow.RecordBatch {
	indices := array.NewInt32Builder(memory.DefaultAllocator)
	for i := range rows {
		indices.Append(int32((i + seed) % words.Len()))
	}
	kind := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: words.DataType()}
	return batchOf(array.NewDictionaryArray(kind, indices.NewArray(), words))
}

func oneDictionary(seed int) arrow.RecordBatch { return dictionaryBatch(seed, textColumn(0, 1000)) }

func growingDictionary(seed int) arrow.RecordBatch {
	return dictionaryBatch(seed, textColumn(0, 1000*(seed+1)))
}

func changingDictionary(seed int) arrow.RecordBatch {
	return dictionaryBatch(seed, textColumn(seed, 1000))
}

// everyLayout has a column for each way in which Arrow builds an array from a body.
func everyLayout(seed int) arrow.RecordBatch {
	number, text := arrow.PrimitiveTypes.Int32, arrow.BinaryTypes.String
	fields := []arrow.Field{{Name: "a", Type: number, Nullable: true}, {Name: "b", Type: text, Nullable: true}}
	codes := []arrow.UnionTypeCode{0, 1}
	dictionary := &arrow.DictionaryType{IndexType: number, ValueType: text}
	var columns []arrow.Array
	for _, column := range []struct {
		kind   arrow.DataType
		values string // two of them, in JSON, with # for the seed
	}{
		{arrow.Null, `null, null`},
		{arrow.FixedWidthTypes.Boolean, `true, null`},
		{&arrow.TimestampType{Unit: arrow.Second, TimeZone: "UTC"}, `#, null`},
		{&arrow.Decimal128Type{Precision: 20}, `"#", null`},
		{text, `"", ""`},
		{arrow.BinaryTypes.LargeString, `"#", null`},
		{arrow.BinaryTypes.StringView, `"too long to be inline #", "#"`},
		{&arrow.FixedSizeBinaryType{ByteWidth: 3}, `"abc#", null`},
		{arrow.ListOf(text), `["#", null], []`},
		{arrow.ListOf(number), `[], []`},
		{arrow.LargeListOf(number), `[#], null`},
		{arrow.ListViewOf(number), `[#, 1], null`},
		{arrow.FixedSizeListOf(2, number), `[#, 1], [2, #]`},
		{arrow.StructOf(fields...), `{"a": #, "b": "#"}, null`},
		{arrow.MapOf(text, number), `[{"key": "#", "value": #}], null`},
		{arrow.SparseUnionOf(fields, codes), `[0, #], [1, "#"]`},
		{arrow.DenseUnionOf(fields, codes), `[0, #], [1, "#"]`},
		{arrow.RunEndEncodedOf(number, text), `"#", "other"`},
		{dictionary, `"#", null`},
		{arrow.ListOf(dictionary), `["#"], ["other"]`},
		{extensions.NewUUIDType(), `"00000000-0000-0000-0000-00000000000#", null`},
	} {
		values := strings.ReplaceAll(column.values, "#", fmt.Sprint(seed))
		list := "[" + strings.Repeat(values+",", 31) + values + "]"
		built, _, err := array.FromJSON(memory.DefaultAllocator, column.kind, strings.NewReader(list))
		if err != nil {
			panic(err)
		}
		columns = append(columns, built)
	}
	return batchOf(columns...)
}

// A recordWriter is Arrow's writer or this package's.
type recordWriter interface {
	Write(arrow.RecordBatch) error
	WriteWithAppMetadata(arrow.RecordBatch, []byte) error
	WriteMetadata([]byte) error
	SetFlightDescriptor(*flight.FlightDescriptor)
	Close() error
}

func writeAll(w recordWriter, batches []arrow.RecordBatch) error {
	for _, batch := range batches {
		if err := w.Write(batch); err != nil {
			return errors.Join(err, w.Close())
		}
	}
	return w.Close()
}

func sendStock(batches []arrow.RecordBatch, opts ...ipc.Option) sendFunc {
	return func(stream flight.DataStreamWriter) error {
		return writeAll(flight.NewRecordWriter(stream, opts...), batches)
	}
}

func sendRecycled(r *rebuf.Recycler, batches []arrow.RecordBatch, opts ...ipc.Option) sendFunc {
	return func(stream flight.DataStreamWriter) error {
		return writeAll(rebufflight.NewRecordWriter(r, stream, opts...), batches)
	}
}

// A recording is a stream that keeps a copy of each message.
type recording []*flight.FlightData

func (r *recording) Send(data *flight.FlightData) error {
	*r = append(*r, proto.CloneOf(data))
	return nil
}

func record(t *testing.T, send sendFunc) recording {
	t.Helper()
	var r recording
	must(t, send(&r))
	return r
}

func (r *recording) replay(stream flight.DataStreamWriter) error {
	for _, data := range *r {
		if err := stream.Send(data); err != nil {
			return err
		}
	}
	return nil
}

// reading returns a receiveFunc that calls visit for each batch.
func reading(visit func(*rebufflight.Reader), opts ...ipc.Option) receiveFunc {
	return func(stream rebufflight.DataStreamReader) error {
		reader, err := rebufflight.NewRecordReader(stream, opts...)
		if err != nil {
			return err
		}
		defer reader.Release()
		for reader.Next() {
			visit(reader)
		}
		return reader.Err()
	}
}

var discard = reading(func(*rebufflight.Reader) {})

// A shelf holds retained batches.
type shelf []arrow.RecordBatch

func (s *shelf) retain(reader *rebufflight.Reader) {
	reader.RecordBatch().Retain()
	*s = append(*s, reader.RecordBatch())
}

// check compares the batches, and releases them.
func (s *shelf) check(t *testing.T, want []arrow.RecordBatch) {
	t.Helper()
	if len(*s) != len(want) {
		t.Fatalf("got %d batches, want %d", len(*s), len(want))
	}
	for i, got := range *s {
		wantBatch(t, i, got, want[i])
		got.Release()
	}
}

func wantBatch(t *testing.T, index int, got, want arrow.RecordBatch) {
	t.Helper()
	if !got.Schema().Equal(want.Schema()) {
		t.Errorf("batch %d has schema %v, want %v", index, got.Schema(), want.Schema())
	}
	if !array.RecordEqual(got, want) {
		t.Errorf("batch %d differs from what was sent", index)
	}
}
