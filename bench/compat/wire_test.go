package compat

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
)

// A pairing compresses with one implementation and decompresses with another,
// since the two ends of a call in one process share gRPC's registry.
type pairing struct {
	encoding.Compressor
	reader encoding.Compressor
}

func (p pairing) Decompress(src io.Reader) (io.Reader, error) { return p.reader.Decompress(src) }

// bothWays runs test with rebuf writing, and with the peer writing.
func bothWays(t *testing.T, ours, peer encoding.Compressor, test func(*testing.T, pairing)) {
	t.Run("to the peer", func(t *testing.T) { test(t, pairing{ours, peer}) })
	t.Run("from the peer", func(t *testing.T) { test(t, pairing{peer, ours}) })
}

type echo struct {
	testpb.UnimplementedBlobsServer
}

func (echo) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) { return req, nil }

// connect returns a client of an echo over loopback TCP. Only the server uses a
// Recycler.
func connect(t *testing.T) testpb.BlobsClient {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := rebuf.New(rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	// Handlers read the registry, which the next test writes.
	server := grpc.NewServer(append(r.ServerOptions(), grpc.WaitForHandlers(true))...)
	testpb.RegisterBlobsServer(server, echo{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return testpb.NewBlobsClient(conn)
}

func TestCallsBetweenImplementations(t *testing.T) {
	sizes := []int{0, 1, 1 << 10, 64<<10 - 4, 128<<10 - 4, 1 << 20}
	texts := corpora(t, 1<<20)
	for _, f := range formats {
		t.Run(f.peer.Name(), func(t *testing.T) {
			bothWays(t, f.registered(t, f.register()), f.peer, func(t *testing.T, p pairing) {
				encoding.RegisterCompressor(p)
				client := connect(t)
				for _, text := range texts {
					for _, size := range sizes {
						reply, err := client.Call(t.Context(), &testpb.Blob{Data: text.data[:size]}, grpc.UseCompressor(p.Name()))
						if err != nil || !bytes.Equal(reply.Data, text.data[:size]) {
							t.Errorf("%d bytes of %s: got %d, error %v", size, text.name, len(reply.GetData()), err)
						}
					}
				}
			})
		})
	}
}

func wantRoundTrip(t *testing.T, p pairing, data []byte) {
	t.Helper()
	if got := decompress(t, p, compress(t, p, data)).Materialize(); !bytes.Equal(got, data) {
		t.Errorf("%d bytes came back as %d others", len(data), len(got))
	}
}

func TestPeersReadEveryLevel(t *testing.T) {
	texts := corpora(t, 150<<10)
	for _, f := range formats {
		for _, level := range f.levels {
			t.Run(fmt.Sprintf("%s/%d", f.peer.Name(), level), func(t *testing.T) {
				ours := f.registered(t, f.atLevel(level))
				for _, text := range texts {
					wantRoundTrip(t, pairing{ours, f.peer}, text.data)
				}
			})
		}
	}
}

// This grpc-go sends an empty message uncompressed, but other senders need not.
func TestEmptyMessages(t *testing.T) {
	for _, f := range formats {
		t.Run(f.peer.Name(), func(t *testing.T) {
			bothWays(t, f.registered(t, f.register()), f.peer, func(t *testing.T, p pairing) { wantRoundTrip(t, p, nil) })
		})
	}
}

func TestDefaultOutputIsWithinATenthOfThePeers(t *testing.T) {
	for _, text := range corpora(t, 1<<20) {
		for _, f := range formats {
			ours, theirs := compress(t, f.registered(t, f.register()), text.data).Len(), compress(t, f.peer, text.data).Len()
			if ours > theirs+theirs/10 {
				t.Errorf("%s of %s: %d bytes, and the peer %d", f.peer.Name(), text.name, ours, theirs)
			}
		}
	}
}
