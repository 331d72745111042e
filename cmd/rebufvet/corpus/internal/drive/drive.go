// Package drive is the client side of the corpus's programs. Its functions fail the test on any
// error.
package drive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/internal/testpb"
)

// Size is the length of a payload, which is enough to be borrowed and to be sent by reference.
const Size = 32 << 10

// patience is how long a wait may take on a busy machine.
const patience = 30 * time.Second

// Payload returns the payload with the given number: lines of 16 bytes, such as "key0007=val0007\n".
func Payload(id int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "key%04d=val%04d\n", id, id), Size/16)
}

// Payloads returns the first n payloads, joined.
func Payloads(n int) []byte {
	var all []byte
	for id := range n {
		all = append(all, Payload(id)...)
	}
	return all
}

// Blob returns a message that carries Payload(id), with a note such as "blob7".
func Blob(id int) *testpb.Blob {
	return &testpb.Blob{Id: int64(id), Note: fmt.Sprint("blob", id), Data: Payload(id)}
}

// Tree returns a message whose parts are the first n Blobs.
func Tree(n int) *testpb.Blob {
	tree := &testpb.Blob{Note: "tree"}
	for id := range n {
		tree.Parts = append(tree.Parts, Blob(id))
	}
	return tree
}

// Serve runs srv on a loopback port until the test ends, and returns a connection to it.
func Serve(t testing.TB, srv *grpc.Server, opts ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	go func() { _ = srv.Serve(listener) }() // GracefulStop ends it
	t.Cleanup(srv.GracefulStop)

	opts = append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()}, opts...)
	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), opts...)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Call calls Blobs.Call, and returns the reply.
func Call(t testing.TB, conn *grpc.ClientConn, req *testpb.Blob) *testpb.Blob {
	t.Helper()
	reply, err := testpb.NewBlobsClient(conn).Call(t.Context(), req)
	Must(t, err)
	return reply
}

// Other calls Blobs.Other, and returns the reply.
func Other(t testing.TB, conn *grpc.ClientConn, req *testpb.Blob) *testpb.Blob {
	t.Helper()
	reply, err := testpb.NewBlobsClient(conn).Other(t.Context(), req)
	Must(t, err)
	return reply
}

// Upload sends the first n Blobs to Blobs.Upload, and returns the reply.
func Upload(t testing.TB, conn *grpc.ClientConn, n int) *testpb.Blob {
	t.Helper()
	return UploadAll(t, conn, Tree(n).Parts...)
}

// UploadAll sends msgs to Blobs.Upload, and returns the reply.
func UploadAll(t testing.TB, conn *grpc.ClientConn, msgs ...*testpb.Blob) *testpb.Blob {
	t.Helper()
	stream, err := testpb.NewBlobsClient(conn).Upload(t.Context())
	Must(t, err)
	for _, msg := range msgs {
		Must(t, stream.Send(msg))
	}
	reply, err := stream.CloseAndRecv()
	Must(t, err)
	return reply
}

// Download calls Blobs.Download, and returns the data of its replies, joined.
func Download(t testing.TB, conn *grpc.ClientConn, req *testpb.Blob) []byte {
	t.Helper()
	stream, err := testpb.NewBlobsClient(conn).Download(t.Context(), req)
	Must(t, err)
	return readAll(t, stream)
}

// Chat sends the first n Blobs to Blobs.Chat, and returns the data of its replies, joined.
func Chat(t testing.TB, conn *grpc.ClientConn, n int) []byte {
	t.Helper()
	stream, err := testpb.NewBlobsClient(conn).Chat(t.Context())
	Must(t, err)
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		for id := range n {
			if stream.Send(Blob(id)) != nil {
				return // Recv reports why
			}
		}
		_ = stream.CloseSend() // it never fails
	})
	return readAll(t, stream)
}

func readAll(t testing.TB, stream grpc.ServerStreamingClient[testpb.Blob]) []byte {
	t.Helper()
	var all []byte
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return all
		}
		Must(t, err)
		all = append(all, msg.Data...)
	}
}

// Write sends the first n payloads to ByteStream.Write, as the resource "blob".
func Write(t testing.TB, conn *grpc.ClientConn, n int) {
	t.Helper()
	stream, err := bytestream.NewByteStreamClient(conn).Write(t.Context())
	Must(t, err)
	for id := range n {
		Must(t, stream.Send(&bytestream.WriteRequest{
			ResourceName: "blob",
			WriteOffset:  int64(id) * Size,
			Data:         Payload(id),
			FinishWrite:  id == n-1,
		}))
	}
	_, err = stream.CloseAndRecv()
	Must(t, err)
}

// Put calls Records.Put.
func Put(t testing.TB, conn *grpc.ClientConn, req *records.Record) {
	t.Helper()
	_, err := records.NewRecordsClient(conn).Put(t.Context(), req)
	Must(t, err)
}

// Recycled waits until the method's calls are over and have given back all that they received,
// and fails unless some of their memory was recycled. A client can have its reply before then.
func Recycled(t testing.TB, r *rebuf.Recycler, method string) {
	t.Helper()
	deadline := time.After(patience)
	poll := time.Tick(time.Millisecond)
	for {
		m := r.Stats().Methods[method]
		over := m.Recycled+m.Abandoned.Failed+m.Abandoned.Canceled+m.Abandoned.Requested == m.Calls
		if over && m.RecycledBytes > 0 && m.RecycledBytes+m.AbandonedBytes >= m.LiftedBytes {
			return
		}
		select {
		case <-poll:
		case <-deadline:
			t.Fatalf("%s has %+v, want its calls over and their memory recycled", method, m)
		}
	}
}

// SentByReference fails unless the method has sent frozen bytes without copying them.
func SentByReference(t testing.TB, r *rebuf.Recycler, method string) {
	t.Helper()
	if m := r.Stats().Methods[method]; m.ReferencedBytes == 0 {
		t.Fatalf("%s has %+v, want bytes sent by reference", method, m)
	}
}

// Equal fails unless got and want are the same bytes.
func Equal(t testing.TB, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes starting %.16q, want %d starting %.16q", len(got), string(got), len(want), string(want))
	}
}

// Same fails unless got == want.
func Same[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// Must fails on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
