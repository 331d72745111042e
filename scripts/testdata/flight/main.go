// Flight is a program from outside the repository. It moves a batch through
// rebufflight, and fails unless that arrives whole in borrowed memory.
package main

import (
	"context"
	"crypto/rand"
	"errors"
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

const (
	method = "/arrow.flight.protocol.FlightService/DoGet"
	size   = 1 << 20
)

type service struct {
	flight.BaseFlightServer
	batch arrow.RecordBatch
}

func (s *service) DoGet(_ *flight.Ticket, stream flight.FlightService_DoGetServer) error {
	writer := rebufflight.NewRecordWriter(rebuf.RecyclerFrom(stream.Context()), stream)
	defer writer.Close()
	return writer.Write(s.batch)
}

func randomBatch() arrow.RecordBatch {
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Uint8}}, nil)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	defer builder.Release()
	values := make([]byte, size)
	rand.Read(values)
	builder.Field(0).(*array.Uint8Builder).AppendValues(values, nil)
	return builder.NewRecordBatch()
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	r := rebuf.New(rebuf.WithScopes(method))
	r.Install()
	sent := randomBatch()
	server := flight.NewServerWithMiddleware(nil, r.ServerOptions()...)
	server.RegisterFlightService(&service{batch: sent})
	if err := server.Init("127.0.0.1:0"); err != nil {
		return err
	}
	go server.Serve()
	defer server.Shutdown()
	options := append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	client, err := flight.NewClientWithMiddleware(server.Addr().String(), nil, nil, options...)
	if err != nil {
		return err
	}
	defer client.Close()

	ctx, scope := r.NewScope(context.Background())
	defer scope.Close()
	stream, err := client.DoGet(ctx, &flight.Ticket{})
	if err != nil {
		return err
	}
	reader, err := rebufflight.NewRecordReader(stream)
	if err != nil {
		return err
	}
	defer reader.Release()
	if !reader.Next() || !array.RecordEqual(reader.RecordBatch(), sent) {
		return errors.Join(errors.New("the batch did not arrive whole"), reader.Err())
	}
	if lifted := r.Stats().Methods[method].LiftedBytes; lifted < size {
		return fmt.Errorf("%d bytes were borrowed, want %d", lifted, size)
	}
	fmt.Printf("moved a batch of %d bytes on arrow-go %s\n", size, arrow.PkgVersion)
	return nil
}
