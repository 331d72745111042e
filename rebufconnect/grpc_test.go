package rebufconnect_test

import (
	"bytes"
	"context"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// A passingCodec hands gRPC a blob's data without copying it. Meanwhile stands for another goroutine.
type passingCodec struct {
	encoding.CodecV2
	meanwhile func()
}

func (c passingCodec) Marshal(v any) (mem.BufferSlice, error) {
	c.meanwhile()
	data := v.(*blob).GetData()
	head := protowire.AppendVarint(testutil.Tag(2, protowire.BytesType), uint64(len(data)))
	return mem.BufferSlice{mem.SliceBuffer(head), mem.SliceBuffer(data)}, nil
}

type grpcDownloads struct {
	testpb.UnimplementedBlobsServer
	download func(testpb.Blobs_DownloadServer) error
}

func (s grpcDownloads) Download(_ *blob, stream testpb.Blobs_DownloadServer) error {
	return s.download(stream)
}

func TestMessageSentOverConnectAndThroughAPassingCodecAtOnce(t *testing.T) {
	const size = 3 << 19 // more than the window
	stopCollector(t)
	g := newRig(t, rebuf.WithScopes(callProcedure))
	g.start(service{other: func(context.Context, *blob) (*blob, error) { return new(blob), nil }})
	buf := g.r.NewBuffer(size)
	copy(buf.Bytes(), testutil.Pattern(1, size))
	shared, sent := &blob{Data: buf.Freeze()}, make(chan struct{})

	codec := passingCodec{g.r.Codec(), func() { must(g.Other(t.Context(), shared)) }}
	server := grpc.NewServer(append(g.r.ServerOptions(), grpc.ForceServerCodecV2(codec))...)
	testpb.RegisterBlobsServer(server, grpcDownloads{download: func(stream testpb.Blobs_DownloadServer) error {
		defer close(sent)
		defer testutil.Churn(g.pool)
		defer buf.Release()
		return stream.Send(shared)
	}})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn := must(grpc.NewClient(listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithInitialWindowSize(64<<10)))
	defer conn.Close()

	stream := must(testpb.NewBlobsClient(conn).Download(t.Context(), new(blob)))
	<-sent
	if !bytes.Equal(must(stream.Recv()).GetData(), testutil.Pattern(1, size)) {
		t.Error("the Buffer was recycled while gRPC was sending it")
	}
}
