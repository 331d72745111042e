package rebufconnect_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"connectrpc.com/connect/v2/connecthttp"

	"github.com/rebuf/rebuf"
	pb "github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebufconnect"
	pbconnect "github.com/rebuf/rebuf/rebufconnect/internal/testpbconnect"
)

type blobs struct {
	pbconnect.UnimplementedBlobsHandler
}

func (blobs) Call(_ context.Context, req *pb.Blob) (*pb.Blob, error) {
	return req, nil // req.Data is valid until the call is over
}

func Example() {
	r := rebuf.New(rebuf.WithScopes(pbconnect.BlobsCallProcedure))

	server := rebufconnect.NewServer(r)
	pbconnect.RegisterBlobsHandler(server, blobs{})
	mux := http.NewServeMux()
	connecthttp.Mount(mux, server, rebufconnect.WithCodecs(r))
	site := httptest.NewServer(mux)
	defer site.Close()

	transport := connecthttp.NewTransport(site.Client(), site.URL, rebufconnect.WithCodecs(r))
	client := pbconnect.NewBlobsClient(rebufconnect.NewClient(r, transport))

	ctx, scope := r.NewScope(context.Background())
	defer scope.Close() // reply.Data is valid until here
	reply, err := client.Call(ctx, &pb.Blob{Data: make([]byte, 1<<20)})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(len(reply.Data), "bytes came back")
	fmt.Println(r.Stats().Methods[pbconnect.BlobsCallProcedure].LiftedBytes>>20, "MiB were borrowed")
	// Output:
	// 1048576 bytes came back
	// 2 MiB were borrowed
}
