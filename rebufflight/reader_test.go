package rebufflight_test

import (
	"bytes"
	"math/bits"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"weak"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/endian"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebufflight"
)

// shapes are the kinds of stream that every reader and writer must carry.
var shapes = []struct {
	name    string
	build   func(seed int) arrow.RecordBatch
	options []ipc.Option
}{
	{"plain", plainBatch, nil},
	{"no rows", func(seed int) arrow.RecordBatch { return batchOf(randomColumn(seed, 0)) }, nil},
	{"sliced", func(seed int) arrow.RecordBatch { return plainBatch(seed).NewSlice(3, rows-5) }, nil},
	{"wide", wideBatch, nil},
	{"every layout", everyLayout, nil},
	{"one dictionary", oneDictionary, nil},
	{"replaced dictionaries", changingDictionary, nil},
	{"delta dictionaries", growingDictionary, []ipc.Option{ipc.WithDictionaryDeltas(true)}},
	{"LZ4", plainBatch, []ipc.Option{ipc.WithLZ4()}},
	{"zstd", plainBatch, []ipc.Option{ipc.WithZstd()}},
	{"zstd dictionaries", growingDictionary, []ipc.Option{ipc.WithZstd(), ipc.WithDictionaryDeltas(true)}},
	{"partly compressed", plainBatch, []ipc.Option{ipc.WithZstd(), ipc.WithMinSpaceSavings(0.2)}},
}

// Half of the batches are retained past the call. The others are recycled around them.
func TestReaderShapes(t *testing.T) {
	for _, shape := range shapes {
		t.Run(shape.name, func(t *testing.T) {
			batches := series(4, shape.build)
			stock := record(t, sendStock(batches, shape.options...))
			eachRoute(t, func(t *testing.T, route route, receiver peer) {
				var retained shelf
				count := 0
				must(t, route.transfer(t, peer{}, receiver, stock.replay, reading(func(reader *rebufflight.Reader) {
					receiver.churn()
					wantBatch(t, count, reader.RecordBatch(), batches[count])
					if count%2 == 1 {
						retained.retain(reader)
					}
					count++
				})))
				receiver.churn()
				retained.check(t, []arrow.RecordBatch{batches[1], batches[3]})
			})
		})
	}
}

func TestLastReleaseRecycles(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection may leave a message unrecycled
	batches := series(3, plainBatch)
	for _, route := range routes {
		t.Run(route.name, func(t *testing.T) {
			receiver := pooled(t, rebuf.WithScopes(methods...))
			var retained shelf
			must(t, route.transfer(t, peer{}, receiver, sendStock(batches), reading(retained.retain)))
			for i, batch := range retained {
				first := &batch.Column(0).(*array.Int64).Int64Values()[0]
				before := *first
				batch.Release()
				receiver.churn()
				if *first == before {
					t.Errorf("batch %d was not recycled by its Release", i)
				}
			}
			receiver.wantNothingBorrowed(t)
		})
	}
}

// Each column in turn is all that is left of its batch.
func TestPartsOutliveTheirBatch(t *testing.T) {
	want := everyLayout(1)
	stock := record(t, sendStock(series(int(want.NumCols()), func(int) arrow.RecordBatch { return want })))
	parts := map[string]func(arrow.Array) arrow.Array{
		"column": func(column arrow.Array) arrow.Array {
			column.Retain()
			return column
		},
		"slice": func(column arrow.Array) arrow.Array { return array.NewSlice(column, 3, 40) },
	}
	for name, part := range parts {
		t.Run(name, func(t *testing.T) {
			eachScopedPeer(t, func(t *testing.T, receiver peer) {
				var kept []arrow.Array
				must(t, doGet.transfer(t, peer{}, receiver, stock.replay, reading(func(reader *rebufflight.Reader) {
					kept = append(kept, part(reader.RecordBatch().Column(len(kept))))
				})))
				receiver.churn()
				for i, column := range want.Columns() {
					if !array.Equal(kept[i], part(column)) {
						t.Errorf("%v = %v, want %v", column.DataType(), kept[i], part(column))
					}
					kept[i].Release()
				}
			})
		})
	}
}

func TestOtherGoroutinesRelease(t *testing.T) {
	batches := series(16, plainBatch)
	eachScopedPeer(t, func(t *testing.T, receiver peer) {
		var workers sync.WaitGroup
		count := 0
		receive := func(stream rebufflight.DataStreamReader) error {
			reader, err := rebufflight.NewRecordReader(stream)
			if err != nil {
				return err
			}
			chunks := make(chan flight.StreamChunk)
			go flight.StreamChunksFromReader(stream.Context(), reader, chunks)
			for chunk := range chunks {
				if chunk.Err != nil {
					return chunk.Err
				}
				index := count
				count++
				workers.Go(func() {
					wantBatch(t, index, chunk.Data, batches[index])
					chunk.Data.Release()
				})
			}
			return nil
		}
		must(t, doPut.transfer(t, peer{}, receiver, sendStock(batches), receive))
		workers.Wait()
		if count != len(batches) {
			t.Errorf("got %d batches, want %d", count, len(batches))
		}
	})
}

func TestForgottenReleaseCostsNoMemory(t *testing.T) {
	receiver := pooled(t, rebuf.WithScopes(methods...))
	batches := series(3, plainBatch)
	var columns [][]int64
	must(t, doGet.transfer(t, peer{}, receiver, sendStock(batches), reading(func(reader *rebufflight.Reader) {
		reader.RecordBatch().Retain()
		columns = append(columns, reader.RecordBatch().Column(0).(*array.Int64).Int64Values())
	})))
	testutil.RunFinalizers(t)
	receiver.churn()
	for i, batch := range batches {
		if !slices.Equal(columns[i], batch.Column(0).(*array.Int64).Int64Values()) {
			t.Errorf("batch %d changed, although it was never released", i)
		}
	}
	last := weak.Make(&columns[len(columns)-1][0])
	testutil.CollectUntil(t, "the batch has been collected", func() bool { return last.Value() == nil })
}

func TestLabelsLastForGood(t *testing.T) {
	batches := series(4, oneDictionary)
	appMetadata := func(i int) []byte { return testutil.Pattern(i, 20<<10) }
	descriptor := func(i int) *flight.FlightDescriptor { // every other batch has its own
		return &flight.FlightDescriptor{Cmd: testutil.Pattern(100+i/2, 20<<10), Path: []string{"a", "b"}}
	}
	stock := record(t, func(stream flight.DataStreamWriter) error {
		writer := flight.NewRecordWriter(stream)
		for i, batch := range batches {
			if i%2 == 0 {
				writer.SetFlightDescriptor(descriptor(i))
			}
			must(t, writer.WriteWithAppMetadata(batch, appMetadata(i)))
		}
		return writer.Close()
	})
	eachRoute(t, func(t *testing.T, route route, receiver peer) {
		var chunks []flight.StreamChunk
		var ended *rebufflight.Reader
		must(t, route.transfer(t, peer{}, receiver, stock.replay, reading(func(reader *rebufflight.Reader) {
			wantBatch(t, len(chunks), reader.Chunk().Data, batches[len(chunks)])
			chunks = append(chunks, reader.Chunk())
			ended = reader
		})))
		receiver.churn()
		for i := range batches {
			if !bytes.Equal(chunks[i].AppMetadata, appMetadata(i)) {
				t.Errorf("batch %d has the wrong app metadata", i)
			}
			if !proto.Equal(chunks[i].Desc, descriptor(i)) {
				t.Errorf("batch %d has the wrong descriptor", i)
			}
		}
		if ended.LatestAppMetadata() != nil || ended.LatestFlightDescriptor() != nil {
			t.Error("labels are left after the stream's end, want none, as with Arrow's reader")
		}
	})
}

// Flight SQL clients and DoExchange clients open with a descriptor alone.
func TestDescriptorBeforeSchema(t *testing.T) {
	batches := series(2, plainBatch)
	descriptor := &flight.FlightDescriptor{Cmd: testutil.Pattern(0, 4<<10)}
	stock := append(recording{{FlightDescriptor: descriptor}}, record(t, sendStock(batches))...)
	eachScopedPeer(t, func(t *testing.T, receiver peer) {
		var retained shelf
		must(t, doPut.transfer(t, peer{}, receiver, stock.replay, reading(func(reader *rebufflight.Reader) {
			if !proto.Equal(reader.LatestFlightDescriptor(), descriptor) {
				t.Error("the descriptor differs from what was sent")
			}
			retained.retain(reader)
		})))
		retained.check(t, batches)
	})
}

// The program receives a message of its own while the schema is still waiting to be decoded.
func TestDelayedSchemaOutlivesItsMessage(t *testing.T) {
	batches := series(2, wideBatch)
	stock := slices.Insert(record(t, sendStock(batches)), 1, &flight.FlightData{AppMetadata: make([]byte, 4<<10)})
	eachScopedPeer(t, func(t *testing.T, receiver peer) {
		var retained shelf
		must(t, doGet.transfer(t, peer{}, receiver, stock.replay, func(stream rebufflight.DataStreamReader) error {
			reader, err := rebufflight.NewRecordReader(stream, ipc.WithDelayReadSchema(true))
			must(t, err)
			defer reader.Release()
			_, err = stream.Recv()
			must(t, err)
			receiver.churn()
			for reader.Next() {
				retained.retain(reader)
			}
			return reader.Err()
		}))
		retained.check(t, batches)
	})
}

// Arrow swaps the bytes in place.
func TestOtherEndianness(t *testing.T) {
	native := batchOf(randomColumn(0, rows))
	foreign := array.NewRecordBatch(native.Schema().WithEndianness(endian.NonNativeEndian), native.Columns(), rows)
	eachScopedPeer(t, func(t *testing.T, receiver peer) {
		var retained shelf
		send := sendStock([]arrow.RecordBatch{foreign, foreign})
		must(t, doGet.transfer(t, peer{}, receiver, send, reading(retained.retain, ipc.WithEnsureNativeEndian(true))))
		receiver.churn()
		swapped := array.NewInt64Builder(memory.DefaultAllocator)
		for _, value := range native.Column(0).(*array.Int64).Int64Values() {
			swapped.Append(int64(bits.ReverseBytes64(uint64(value))))
		}
		want := batchOf(swapped.NewArray())
		retained.check(t, []arrow.RecordBatch{want, want})
	})
}
