package rebufflight_test

import (
	"context"
	"fmt"
	"log"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/rebufflight"
)

type server struct {
	flight.BaseFlightServer
	batch arrow.RecordBatch
}

func (s *server) DoGet(_ *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	writer := rebufflight.NewRecordWriter(rebuf.RecyclerFrom(stream.Context()), stream)
	defer writer.Close()
	return writer.Write(s.batch)
}

func sum(ctx context.Context, r *rebuf.Recycler, client flight.Client) (int64, error) {
	ctx, scope := r.NewScope(ctx)
	defer scope.Close()
	stream, err := client.DoGet(ctx, &flight.Ticket{})
	if err != nil {
		return 0, err
	}
	reader, err := rebufflight.NewRecordReader(stream)
	if err != nil {
		return 0, err
	}
	defer reader.Release()
	var total int64
	for reader.Next() { // which releases the previous batch
		for _, value := range reader.RecordBatch().Column(0).(*array.Int64).Int64Values() {
			total += value
		}
	}
	return total, reader.Err()
}

func Example() {
	r := rebuf.New(rebuf.WithScopes("/arrow.flight.protocol.FlightService/DoGet"))
	r.Install() // before anything uses gRPC

	srv := flight.NewServerWithMiddleware(nil, r.ServerOptions()...)
	srv.RegisterFlightService(&server{batch: countTo(100_000)})
	if err := srv.Init("127.0.0.1:0"); err != nil {
		log.Panic(err)
	}
	go func() { _ = srv.Serve() }() // a failure shows in the call
	defer srv.Shutdown()

	plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
	client, err := flight.NewClientWithMiddleware(srv.Addr().String(), nil, nil, append(r.DialOptions(), plaintext)...)
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	fmt.Println(sum(context.Background(), r, client))
	// Output: 5000050000 <nil>
}

func countTo(n int64) arrow.RecordBatch {
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	defer builder.Release()
	for i := range n {
		builder.Field(0).(*array.Int64Builder).Append(i + 1)
	}
	return builder.NewRecordBatch()
}
