package blobs_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/examples/blobstore/blobs"
)

// A fixture is a server on loopback TCP and a connection to it.
type fixture struct {
	dir    string
	client *blobs.Client
	stub   bytestream.ByteStreamClient
	ended  chan struct{} // takes a value as each streaming handler returns
}

func scoped() *rebuf.Recycler { return rebuf.New(rebuf.WithScopes(blobs.ScopedMethods()...)) }
func stock() *rebuf.Recycler  { return nil }

func start(t *testing.T, newRecycler func() *rebuf.Recycler) *fixture {
	t.Helper()
	f := &fixture{dir: t.TempDir(), ended: make(chan struct{}, 100)}
	root, err := os.OpenRoot(f.dir)
	must(t, err)
	t.Cleanup(func() { root.Close() })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)

	noteEnd := func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		defer func() { f.ended <- struct{}{} }()
		return handler(srv, stream)
	}
	r := newRecycler()
	server := grpc.NewServer(append(r.ServerOptions(), grpc.ChainStreamInterceptor(noteEnd), grpc.WaitForHandlers(true))...)
	bytestream.RegisterByteStreamServer(server, blobs.NewServer(root, r))
	go server.Serve(listener) //nolint:errcheck // a failure shows in the calls
	t.Cleanup(server.Stop)

	r = newRecycler()
	conn, err := grpc.NewClient(listener.Addr().String(), append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	f.client, f.stub = blobs.NewClient(conn, r), bytestream.NewByteStreamClient(conn)
	return f
}

func (f *fixture) create(t *testing.T, name, content string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o600))
}

func (f *fixture) wantFile(t *testing.T, name, want string) {
	t.Helper()
	got, err := os.ReadFile(filepath.Join(f.dir, name))
	must(t, err)
	if string(got) != want {
		t.Errorf("%s holds %.20q (%d bytes), want %.20q (%d bytes)", name, got, len(got), want, len(want))
	}
}

func (f *fixture) wantNoFile(t *testing.T, name string) {
	t.Helper()
	if _, err := os.Lstat(filepath.Join(f.dir, name)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Lstat(%s) = %v, want no such file", name, err)
	}
}

func (f *fixture) wantStatus(t *testing.T, name string, wantSize int64, wantComplete bool) {
	t.Helper()
	size, complete, err := f.client.Stat(t.Context(), name)
	if size != wantSize || complete != wantComplete || err != nil {
		t.Errorf("Stat(%s) = %d, %t, %v; want %d, %t", name, size, complete, err, wantSize, wantComplete)
	}
}

// write sends requests on one stream and returns the committed size.
func (f *fixture) write(t *testing.T, requests ...*bytestream.WriteRequest) (int64, error) {
	t.Helper()
	stream, err := f.stub.Write(t.Context())
	must(t, err)
	for _, req := range requests {
		if stream.Send(req) != nil {
			break
		}
	}
	resp, err := stream.CloseAndRecv()
	return resp.GetCommittedSize(), err
}

func (f *fixture) read(t *testing.T, req *bytestream.ReadRequest) (string, error) {
	t.Helper()
	stream, err := f.stub.Read(t.Context(), req)
	must(t, err)
	var got bytes.Buffer
	for {
		resp, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return got.String(), nil
		}
		if err != nil {
			return "", err
		}
		got.Write(resp.GetData())
	}
}

func randomStream(size int64) io.Reader {
	return io.LimitReader(rand.NewChaCha8([32]byte{byte(size)}), size)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, what string, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}
