package rebufflight_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/rebufflight"
)

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want one that mentions %q", err, want)
	}
}

// cut returns a function that drops the last n bytes of a body.
func cut(n int) func(*flight.FlightData) {
	return func(data *flight.FlightData) { data.DataBody = data.DataBody[:len(data.DataBody)-n] }
}

// The second batch is damaged. The first must survive that, and the checker finds any leak.
func TestDamagedBatch(t *testing.T) {
	batches := series(3, plainBatch)
	for _, test := range []struct {
		name    string
		options []ipc.Option
		damage  func(*flight.FlightData)
		want    string
	}{
		{"no header", nil, func(d *flight.FlightData) { d.DataHeader = nil }, "no IPC header"},
		{"short header", nil, func(d *flight.FlightData) { d.DataHeader = d.DataHeader[:3] }, "corrupt IPC header"},
		{"bad offset", nil, func(d *flight.FlightData) { d.DataHeader[2] = 0x7f }, "corrupt IPC header"},
		{"no body", nil, func(d *flight.FlightData) { d.DataBody = nil }, "truncated"},
		{"short body", nil, cut(1000), "truncated"},
		{"last bytes missing", nil, cut(16), "range"},
		{"bad LZ4", []ipc.Option{ipc.WithLZ4()}, func(d *flight.FlightData) { clear(d.DataBody[8:16]) }, "lz4"},
		{"bad zstd", []ipc.Option{ipc.WithZstd()}, func(d *flight.FlightData) { clear(d.DataBody[8:16]) }, "magic"},
	} {
		t.Run(test.name, func(t *testing.T) {
			stock := record(t, sendStock(batches, test.options...))
			test.damage(stock[2])
			for _, route := range []route{doGet, doPut} {
				eachScopedPeer(t, func(t *testing.T, receiver peer) {
					var retained shelf
					err := route.transfer(t, peer{}, receiver, stock.replay, reading(retained.retain))
					wantError(t, err, test.want)
					receiver.churn()
					retained.check(t, batches[:1])
				})
			}
		})
	}
}

// A copy has spare capacity, which must not stand in for missing bytes.
func TestTruncatedDictionary(t *testing.T) {
	stock := record(t, sendStock(series(1, oneDictionary)))
	cut(16)(stock[1])
	var retained shelf
	wantError(t, doGet.transfer(t, peer{}, peer{}, stock.replay, reading(retained.retain)), "range")
	retained.check(t, nil)
}

// Nor may the capacity of a body that a wrapper has shortened.
func TestBodyWithSpareCapacity(t *testing.T) {
	shorten := afterRecv(func(_ context.Context, index int, data *flight.FlightData) *flight.FlightData {
		if index == 1 {
			cut(16)(data)
		}
		return data
	})
	receiver := checked(t, rebuf.WithScopes(methods...))
	wantError(t, doGet.transfer(t, peer{}, receiver, sendStock(series(1, plainBatch)), shorten(discard)), "range")
}

func TestLastPaddingMayBeMissing(t *testing.T) {
	batches := []arrow.RecordBatch{batchOf(textColumn(0, 11))}
	stock := record(t, sendStock(batches))
	stock[1].DataBody = bytes.TrimRight(stock[1].DataBody, "\x00")
	var retained shelf
	must(t, doGet.transfer(t, peer{}, peer{}, stock.replay, reading(retained.retain)))
	retained.check(t, batches)
}

// Arrow releases a dictionary twice when it cannot add a delta to it.
func TestBadDeltaSparesRetainedDictionary(t *testing.T) {
	stock := record(t, sendStock(series(2, growingDictionary), ipc.WithDictionaryDeltas(true)))
	delta := stock[3]
	binary.NativeEndian.PutUint32(delta.DataBody, 1<<30) // its first offset
	eachScopedPeer(t, func(t *testing.T, receiver peer) {
		var words arrow.Array
		err := doGet.transfer(t, peer{}, receiver, stock.replay, reading(func(reader *rebufflight.Reader) {
			words = reader.RecordBatch().Column(0).(*array.Dictionary).Dictionary()
			words.Retain()
		}))
		wantError(t, err, "concat")
		receiver.churn()
		if got, want := words.ValueStr(0), "word 0 of list 0"; got != want {
			t.Errorf("the dictionary starts with %q, want %q", got, want)
		}
	})
}

func TestBadStart(t *testing.T) {
	stock := record(t, sendStock(series(2, plainBatch)))
	for _, test := range []struct {
		name     string
		messages recording
		options  []ipc.Option
		want     string
	}{
		{"no schema", stock[1:], nil, "invalid message type"},
		{"no schema, delayed", stock[1:], []ipc.Option{ipc.WithDelayReadSchema(true)}, "invalid message type"},
		{"corrupt schema", recording{{DataHeader: []byte{1}}}, nil, "corrupt IPC header"},
		{"another schema", stock, []ipc.Option{ipc.WithSchema(wideBatch(0).Schema())}, "schema"},
	} {
		t.Run(test.name, func(t *testing.T) {
			receiver := checked(t, rebuf.WithScopes(methods...))
			var retained shelf
			receive := reading(retained.retain, test.options...)
			wantError(t, doGet.transfer(t, peer{}, receiver, test.messages.replay, receive), test.want)
			retained.check(t, nil)
		})
	}
}

func TestEmptyStream(t *testing.T) {
	err := doGet.transfer(t, peer{}, peer{}, new(recording).replay, discard)
	if err != io.EOF { //nolint:errorlint // callers compare it
		t.Errorf("error = %v, want io.EOF itself", err)
	}
}

func TestSenderFails(t *testing.T) {
	batches := series(2, plainBatch)
	eachScopedPeer(t, func(t *testing.T, p peer) {
		var retained shelf
		err := doGet.transfer(t, p, p, func(stream flight.DataStreamWriter) error {
			if err := sendRecycled(p.recycler, batches)(stream); err != nil {
				return err
			}
			return status.Error(codes.DataLoss, "the disk is gone")
		}, reading(retained.retain))
		if status.Code(err) != codes.DataLoss {
			t.Errorf("error = %v, want DataLoss", err)
		}
		p.churn()
		retained.check(t, batches)
	})
}

// The reader leaves after one batch, which cancels a client's call and fails a server's.
func TestReaderLeavesEarly(t *testing.T) {
	batch := plainBatch(0)
	errLeft := errors.New("the reader has left")
	eachRoute(t, func(t *testing.T, route route, p peer) {
		var retained shelf
		var writeErr error
		err := route.transfer(t, p, p, func(stream flight.DataStreamWriter) error {
			endless := series(10_000, func(int) arrow.RecordBatch { return batch })
			writeErr = sendRecycled(p.recycler, endless)(stream)
			return writeErr
		}, func(stream rebufflight.DataStreamReader) error {
			reader, err := rebufflight.NewRecordReader(stream)
			if err != nil {
				return err
			}
			defer reader.Release()
			if reader.Next() {
				retained.retain(reader)
			}
			return errLeft
		})
		wantError(t, err, errLeft.Error())
		if writeErr == nil {
			t.Error("the writer saw no error, want one")
		}
		p.churn()
		retained.check(t, []arrow.RecordBatch{batch})
	})
}

func TestCancelWhileWaiting(t *testing.T) {
	batches := series(2, plainBatch)
	eachScopedPeer(t, func(t *testing.T, client peer) {
		conn, stop := connect(t, peer{}, client, &service{send: func(stream flight.DataStreamWriter) error {
			err := sendStock(batches)(stream)
			<-stream.(flight.FlightService_DoGetServer).Context().Done()
			return err
		}})
		defer stop()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ctx, scope := client.recycler.NewScope(ctx)
		var retained shelf
		err := doGet.download(ctx, conn, reading(func(reader *rebufflight.Reader) {
			retained.retain(reader)
			if len(retained) == len(batches) {
				cancel()
			}
		}))
		scope.Close()
		if status.Code(err) != codes.Canceled {
			t.Errorf("error = %v, want Canceled", err)
		}
		client.churn()
		retained.check(t, batches)
	})
}
