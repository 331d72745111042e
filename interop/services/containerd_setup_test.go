package services

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"testing"

	contentapi "github.com/containerd/containerd/api/services/content/v1"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/content/proxy"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/containerd/v2/plugins/services/content/contentserver"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc"
)

// Each is scoped on the side that receives its payloads.
const (
	// The server writes each message to a file and a hash before its next Recv.
	contentWrite = "/containerd.services.content.v1.Content/Write"
	// The client copies each message to its caller's buffer before its next Recv.
	contentRead = "/containerd.services.content.v1.Content/Read"
)

// containerdChunk is the size of containerd's messages, and of the buffer in content.Copy.
const containerdChunk = 1 << 20

// containerd is that project's content service, over its local store, with its own client.
type containerd struct {
	server, client side
	local          content.Store // what the server stores in
	remote         content.Store // the client
}

func startContainerd(tb testing.TB, newSide setup) *containerd {
	tb.Helper()
	store, err := local.NewStore(tb.TempDir())
	must(tb, err)
	c := &containerd{server: newSide(tb, contentWrite), client: newSide(tb, contentRead), local: store}
	conn := connect(tb, c.server, c.client, func(srv *grpc.Server, listener net.Listener) error {
		contentapi.RegisterContentServer(srv, contentserver.New(store))
		return srv.Serve(listener)
	})
	c.remote = proxy.NewContentStore(conn)
	return c
}

func descriptor(f file) ocispec.Descriptor {
	return ocispec.Descriptor{Digest: digest.NewDigestFromEncoded(digest.SHA256, f.hash), Size: f.size()}
}

func (c *containerd) upload(ctx context.Context, f file) error {
	return content.WriteBlob(ctx, c.remote, f.hash, bytes.NewReader(f.data), descriptor(f))
}

// download makes one call for each time that it fills buf.
func (c *containerd) download(ctx context.Context, f file, w io.Writer, buf []byte) error {
	ctx, scope := c.client.recycler.NewScope(ctx)
	defer scope.Close()
	return copyBlob(ctx, c.remote, f, w, buf)
}

func copyBlob(ctx context.Context, store content.Provider, f file, w io.Writer, buf []byte) error {
	blob, err := store.ReaderAt(ctx, descriptor(f))
	if err != nil {
		return err
	}
	defer blob.Close()
	// The struct hides any ReadFrom, which would use a buffer of its own.
	n, err := io.CopyBuffer(struct{ io.Writer }{w}, content.NewReader(blob), buf)
	if err == nil && n != f.size() {
		return io.ErrUnexpectedEOF
	}
	return err
}

// verify checks the digests of the stored file, and of a download that reads bufferSize at a time.
func (c *containerd) verify(ctx context.Context, f file, bufferSize int) error {
	buf := make([]byte, bufferSize)
	return errors.Join(
		f.check("the stored blob", func(w io.Writer) error { return copyBlob(ctx, c.local, f, w, buf) }),
		f.check("the download", func(w io.Writer) error { return c.download(ctx, f, w, buf) }),
	)
}
