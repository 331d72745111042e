package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
)

// Client moves files to and from a ByteStream service.
type Client struct {
	stub     bytestream.ByteStreamClient
	recycler *rebuf.Recycler
}

// NewClient returns a Client on conn. r is the Recycler that configured conn, or nil.
func NewClient(conn grpc.ClientConnInterface, r *rebuf.Recycler) *Client {
	return &Client{stub: bytestream.NewByteStreamClient(conn), recycler: r}
}

// Put uploads src as name and returns its size. If src fails, the upload is
// left unfinished.
func (c *Client) Put(ctx context.Context, name string, src io.Reader) (int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.stub.Write(ctx)
	if err != nil {
		return 0, err
	}
	// Send returns io.EOF when the server has ended the call, and CloseAndRecv
	// then says why.
	sent, err := c.send(stream, name, src)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	stoppedEarly := err != nil
	resp, err := stream.CloseAndRecv()
	if err != nil {
		return 0, err
	}
	if stoppedEarly || resp.GetCommittedSize() != sent {
		return 0, fmt.Errorf("the server ended the upload of %q at %d bytes, with %d sent", name, resp.GetCommittedSize(), sent)
	}
	return sent, nil
}

func (c *Client) send(stream bytestream.ByteStream_WriteClient, name string, src io.Reader) (sent int64, err error) {
	for chunk, err := range chunks(c.recycler, src) {
		if err != nil {
			return sent, err
		}
		if err := stream.Send(&bytestream.WriteRequest{ResourceName: name, WriteOffset: sent, Data: chunk}); err != nil {
			return sent, err
		}
		sent += int64(len(chunk))
	}
	return sent, stream.Send(&bytestream.WriteRequest{ResourceName: name, WriteOffset: sent, FinishWrite: true})
}

// Get downloads name into dst and returns the number of bytes written. As
// io.Writer requires, dst must not keep the slices that it is given.
func (c *Client) Get(ctx context.Context, name string, dst io.Writer) (written int64, err error) {
	ctx, scope := c.recycler.NewScope(ctx)
	defer scope.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	stream, err := c.stub.Read(ctx, &bytestream.ReadRequest{ResourceName: name})
	if err != nil {
		return 0, err
	}
	for {
		resp, err := stream.Recv() // ends the loan of the previous response's data
		if errors.Is(err, io.EOF) {
			return written, nil
		}
		if err != nil {
			return written, err
		}
		n, err := dst.Write(resp.GetData())
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
}

// Stat returns how much of the latest upload of name the server holds, and
// whether that is all of it.
func (c *Client) Stat(ctx context.Context, name string) (size int64, complete bool, err error) {
	resp, err := c.stub.QueryWriteStatus(ctx, &bytestream.QueryWriteStatusRequest{ResourceName: name})
	return resp.GetCommittedSize(), resp.GetComplete(), err
}
