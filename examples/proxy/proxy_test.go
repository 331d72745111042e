package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"testing"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/examples/blobstore/blobs"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebuftest"
)

var scopes = rebuf.WithScopes(blobs.ScopedMethods()...)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start puts a proxy that uses r between a blobstore and the client it returns.
// Both of those use ends.
func start(t *testing.T, r, ends *rebuf.Recycler) *blobs.Client {
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	t.Cleanup(func() { root.Close() })
	back, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	backend := grpc.NewServer(append(ends.ServerOptions(), grpc.WaitForHandlers(true))...)
	bytestream.RegisterByteStreamServer(backend, blobs.NewServer(root, ends))
	go backend.Serve(back) //nolint:errcheck // a failure shows in the calls
	t.Cleanup(backend.Stop)

	front, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	stopped := make(chan error)
	go func() { stopped <- serve(t.Context(), r, front, back.Addr().String()) }()
	t.Cleanup(func() { must(t, <-stopped) })

	conn, err := grpc.NewClient(front.Addr().String(), append(ends.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return blobs.NewClient(conn, ends)
}

func TestForwardsFromBorrowedMemory(t *testing.T) {
	r := rebuftest.New(t, scopes)
	client, want := start(t, r, nil), testutil.Pattern(1, 4<<20)
	_, err := client.Put(t.Context(), "file", bytes.NewReader(want))
	must(t, err)
	var got bytes.Buffer
	_, err = client.Get(t.Context(), "file", &got)
	must(t, err)
	if !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got back %d bytes that differ from the %d sent", got.Len(), len(want))
	}
	if size, complete, err := client.Stat(t.Context(), "file"); size != 4<<20 || !complete || err != nil {
		t.Errorf("Stat = %d, %t, %v", size, complete, err)
	}
	for _, method := range blobs.ScopedMethods() {
		if lifted := r.Stats().Methods[method].LiftedBytes; lifted != 4<<20 {
			t.Errorf("%s borrowed %d bytes, want all %d", method, lifted, len(want))
		}
	}
}

func TestForwardsStatuses(t *testing.T) {
	client := start(t, rebuftest.New(t, scopes), nil)
	if _, err := client.Get(t.Context(), "absent", io.Discard); status.Code(err) != codes.NotFound {
		t.Errorf("Get = %v, want NotFound", err)
	}
	if _, err := client.Put(t.Context(), "not//clean", bytes.NewReader(make([]byte, 32<<20))); status.Code(err) != codes.InvalidArgument {
		t.Errorf("Put = %v, want InvalidArgument", err)
	}
}

// A cancelingWriter ends a download at its first bytes.
type cancelingWriter context.CancelFunc

func (cancel cancelingWriter) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func TestForwardsCancellation(t *testing.T) {
	ends := rebuf.New(scopes)
	client := start(t, rebuftest.New(t, scopes), ends)
	// More than the flow control windows on the way can hold.
	_, err := client.Put(t.Context(), "file", bytes.NewReader(make([]byte, 48<<20)))
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := client.Get(ctx, "file", cancelingWriter(cancel)); status.Code(err) != codes.Canceled {
		t.Errorf("Get = %v, want Canceled", err)
	}
	testutil.Eventually(t, "the client's and the backend's calls to end", func() bool {
		read := ends.Stats().Methods["/google.bytestream.ByteStream/Read"]
		return read.Recycled+read.Abandoned.Canceled+read.Abandoned.Failed == 2
	})
}
