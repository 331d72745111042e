package rebufflight_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/rebufflight"
)

// The pool is dirty throughout, so padding that was not written would show.
func TestWriterSendsWhatArrowDoes(t *testing.T) {
	for _, shape := range shapes {
		t.Run(shape.name, func(t *testing.T) {
			sender := pooled(t)
			batches := series(4, shape.build)
			script := func(w recordWriter) error {
				defer sender.churn()
				w.SetFlightDescriptor(&flight.FlightDescriptor{Cmd: []byte("first")})
				must(t, w.WriteMetadata([]byte("alone")))
				must(t, w.WriteWithAppMetadata(batches[0], []byte("attached")))
				sender.churn()
				must(t, w.Write(batches[1]))
				sender.churn()
				w.SetFlightDescriptor(&flight.FlightDescriptor{Cmd: []byte("second")})
				return writeAll(w, batches[2:])
			}
			allocator := memory.NewCheckedAllocator(memory.DefaultAllocator)
			var got, want recording
			must(t, script(flight.NewRecordWriter(&want, shape.options...)))
			options := append([]ipc.Option{ipc.WithAllocator(allocator)}, shape.options...)
			must(t, script(rebufflight.NewRecordWriter(sender.recycler, &got, options...)))
			if len(got) != len(want) {
				t.Fatalf("sent %d messages, want %d", len(got), len(want))
			}
			for i := range want {
				if !proto.Equal(got[i], want[i]) {
					t.Errorf("message %d differs from Arrow's", i)
				}
			}
			allocator.AssertSize(t, 0)
			sender.wantNothingBorrowed(t)
		})
	}
}

func readingStock(visit func(arrow.RecordBatch)) receiveFunc {
	return func(stream rebufflight.DataStreamReader) error {
		reader, err := flight.NewRecordReader(stream)
		if err != nil {
			return err
		}
		defer reader.Release()
		for reader.Next() {
			visit(reader.RecordBatch())
		}
		return reader.Err()
	}
}

// The sender overwrites its batch and its pool after each Write, while gRPC has bodies queued.
func TestStockReaderReadsWriter(t *testing.T) {
	batches := series(6, func(seed int) arrow.RecordBatch { return batchOf(randomColumn(seed, 8*rows)) })
	eachRoute(t, func(t *testing.T, route route, sender peer) {
		var retained shelf
		must(t, route.transfer(t, sender, peer{}, func(stream flight.DataStreamWriter) error {
			writer := rebufflight.NewRecordWriter(sender.recycler, stream)
			for seed := range batches {
				column := randomColumn(seed, 8*rows)
				if err := writer.Write(batchOf(column)); err != nil {
					return err
				}
				clear(column.(*array.Int64).Int64Values())
				sender.churn()
			}
			return writer.Close()
		}, readingStock(func(batch arrow.RecordBatch) {
			batch.Retain()
			retained = append(retained, batch)
		})))
		retained.check(t, batches)
	})
}

func TestBodiesGoByReference(t *testing.T) {
	sender := pooled(t, rebuf.WithScopes(methods...))
	batches := []arrow.RecordBatch{batchOf(randomColumn(0, rows))}
	must(t, doGet.transfer(t, sender, peer{}, sendRecycled(sender.recycler, batches), discard))
	if got := sender.recycler.Stats().Methods[methods[0]].ReferencedBytes; got != rows*8 {
		t.Errorf("%d bytes went by reference, want %d", got, rows*8)
	}
}

// A keeper is a stream that reads its messages after Send, as retry middleware does.
type keeper struct{ messages recording }

func (k *keeper) Send(data *flight.FlightData) error {
	k.messages = append(k.messages, data)
	return nil
}

func TestNilRecyclerLeavesMessagesIntact(t *testing.T) {
	batches := series(3, changingDictionary)
	var kept keeper
	must(t, sendRecycled(nil, batches)(&kept))
	var retained shelf
	must(t, doPut.transfer(t, peer{}, peer{}, kept.messages.replay, reading(retained.retain)))
	retained.check(t, batches)
}

// An echo returns each batch on the stream that it came on.
type echo struct {
	flight.BaseFlightServer
	options []ipc.Option
}

func (e *echo) DoExchange(stream flight.FlightService_DoExchangeServer) error {
	writer := rebufflight.NewRecordWriter(rebuf.RecyclerFrom(stream.Context()), stream, e.options...)
	var writeErr error
	readErr := reading(func(reader *rebufflight.Reader) { writeErr = writer.Write(reader.RecordBatch()) })(stream)
	return errors.Join(readErr, writeErr, writer.Close())
}

func TestEcho(t *testing.T) {
	for _, shape := range shapes {
		t.Run(shape.name, func(t *testing.T) {
			batches := series(4, shape.build)
			eachScopedPeer(t, func(t *testing.T, p peer) { wantEcho(t, p, batches, shape.options) })
		})
	}
}

func wantEcho(t *testing.T, p peer, batches []arrow.RecordBatch, options []ipc.Option) {
	conn, stop := connect(t, p, p, &echo{options: options})
	defer stop()
	ctx, scope := p.recycler.NewScope(t.Context())
	stream, err := conn.DoExchange(ctx)
	must(t, err)
	sent := make(chan error, 1)
	send := sendRecycled(p.recycler, batches, options...)
	go func() { sent <- errors.Join(send(stream), stream.CloseSend()) }()
	var retained shelf
	must(t, reading(retained.retain)(stream))
	must(t, <-sent)
	scope.Close()
	p.churn()
	retained.check(t, batches)
}

// Asking a client's stream for its context too early would stop gRPC from retrying.
func TestRetry(t *testing.T) {
	const policy = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2, "initialBackoff": "0.001s",
		"maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`
	batches := series(2, func(seed int) arrow.RecordBatch { return batchOf(randomColumn(seed, rows)) })
	eachRoute(t, func(t *testing.T, route route, p peer) {
		var attempts atomic.Int32
		failOnce := func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if attempts.Add(1) > 1 {
				return next(srv, stream)
			}
			for route.toServer && stream.RecvMsg(new(flight.FlightData)) == nil {
				p.churn()
			}
			return status.Error(codes.Unavailable, "not yet")
		}
		p.serverOptions = []grpc.ServerOption{grpc.ChainStreamInterceptor(failOnce)}
		p.dialOptions = []grpc.DialOption{grpc.WithDefaultServiceConfig(policy)}
		var retained shelf
		must(t, route.transfer(t, p, p, sendRecycled(p.recycler, batches), reading(retained.retain)))
		retained.check(t, batches)
	})
}
