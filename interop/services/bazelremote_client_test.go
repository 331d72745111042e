package services

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	pb "github.com/buchgr/bazel-remote/v2/genproto/build/bazel/remote/execution/v2"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc/status"
)

// uploadChunk is the size of the messages that the client streams.
const uploadChunk = 256 << 10

const (
	identity  = pb.Compressor_IDENTITY
	zstandard = pb.Compressor_ZSTD
)

// A blob is a file in the form in which it travels.
type blob struct {
	file
	compressor pb.Compressor_Value
	wire       []byte
}

// These fail only for a bad option.
var (
	zstdEncoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true))
	zstdDecoder, _ = zstd.NewReader(nil)
)

func encode(f file, compressor pb.Compressor_Value) blob {
	if compressor == zstandard {
		return blob{f, compressor, zstdEncoder.EncodeAll(f.data, nil)}
	}
	return blob{f, compressor, f.data}
}

func encodeAll(files []file, compressor pb.Compressor_Value) (blobs []blob, wireSize int64) {
	for _, f := range files {
		b := encode(f, compressor)
		blobs = append(blobs, b)
		wireSize += int64(len(b.wire))
	}
	return blobs, wireSize
}

// checkReceived returns an error unless wire decodes to bytes with the blob's digest.
func (b blob) checkReceived(wire []byte) error {
	if b.compressor == identity {
		return b.checkBytes("the download", wire)
	}
	data, err := zstdDecoder.DecodeAll(wire, nil)
	if err != nil {
		return err
	}
	return b.checkBytes("the download", data)
}

func (b blob) resource() string {
	if b.compressor == zstandard {
		return fmt.Sprintf("compressed-blobs/zstd/%s/%d", b.hash, b.size())
	}
	return fmt.Sprintf("blobs/%s/%d", b.hash, b.size())
}

func digestOf(f file) *pb.Digest { return &pb.Digest{Hash: f.hash, SizeBytes: f.size()} }

// eachCompressor is eachSetup, under a strict checker, for each form of blob.
func eachCompressor(t *testing.T, test func(t *testing.T, newSide setup, compressor pb.Compressor_Value)) {
	for _, compressor := range []pb.Compressor_Value{identity, zstandard} {
		t.Run(strings.ToLower(compressor.String()), func(t *testing.T) {
			eachSetup(t, strict, func(t *testing.T, newSide setup) { test(t, newSide, compressor) })
		})
	}
}

// startUpload sends the first n bytes of a blob, and leaves the stream open.
func (b *bazelRemote) startUpload(ctx context.Context, item blob, n int) (bytestream.ByteStream_WriteClient, error) {
	stream, err := b.streams.Write(ctx)
	if err != nil {
		return nil, err
	}
	chunks := slices.Collect(slices.Chunk(item.wire[:n], uploadChunk))
	if n == 0 {
		chunks = [][]byte{nil} // the name needs a message
	}
	name := "uploads/00000000-0000-4000-8000-000000000000/" + item.resource()
	offset := 0
	for _, chunk := range chunks {
		err := stream.Send(&bytestream.WriteRequest{
			ResourceName: name,
			WriteOffset:  int64(offset),
			Data:         chunk,
			FinishWrite:  offset+len(chunk) == len(item.wire),
		})
		if errors.Is(err, io.EOF) {
			break // the server has answered, and CloseAndRecv says how
		}
		if err != nil {
			return nil, err
		}
		offset += len(chunk)
	}
	return stream, nil
}

func (b *bazelRemote) upload(ctx context.Context, item blob) error {
	stream, err := b.startUpload(ctx, item, len(item.wire))
	if err != nil {
		return err
	}
	_, err = stream.CloseAndRecv()
	return err
}

// download writes the blob to w as it travels, and returns its size in that form.
func (b *bazelRemote) download(ctx context.Context, item blob, w io.Writer) (int64, error) {
	ctx, scope := b.client.recycler.NewScope(ctx)
	defer scope.Close()
	stream, err := b.streams.Read(ctx, &bytestream.ReadRequest{ResourceName: item.resource()})
	if err != nil {
		return 0, err
	}
	var size int64
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return size, nil
		}
		if err != nil {
			return size, err
		}
		if _, err := w.Write(msg.GetData()); err != nil {
			return size, err
		}
		size += int64(len(msg.GetData()))
	}
}

// verify checks the digests of the stored blob and of its download.
func (b *bazelRemote) verify(ctx context.Context, item blob) error {
	var wire bytes.Buffer
	if _, err := b.download(ctx, item, &wire); err != nil {
		return err
	}
	return errors.Join(b.checkStored(ctx, item.file), item.checkReceived(wire.Bytes()))
}

// uploadBatch returns the call's error, or those of the blobs that were refused.
func (b *bazelRemote) uploadBatch(ctx context.Context, blobs []blob) error {
	req := &pb.BatchUpdateBlobsRequest{}
	for _, item := range blobs {
		req.Requests = append(req.Requests, &pb.BatchUpdateBlobsRequest_Request{
			Digest:     digestOf(item.file),
			Data:       item.wire,
			Compressor: item.compressor,
		})
	}
	resp, err := b.blobs.BatchUpdateBlobs(ctx, req)
	errs := []error{err}
	for _, result := range resp.GetResponses() {
		errs = append(errs, status.ErrorProto(result.GetStatus()))
	}
	return errors.Join(errs...)
}

// verifyBatch checks the digests of the stored blobs, and of their download in one call.
func (b *bazelRemote) verifyBatch(ctx context.Context, blobs []blob) error {
	ctx, scope := b.client.recycler.NewScope(ctx)
	defer scope.Close()
	req := &pb.BatchReadBlobsRequest{AcceptableCompressors: []pb.Compressor_Value{blobs[0].compressor}}
	for _, item := range blobs {
		req.Digests = append(req.Digests, digestOf(item.file))
	}
	resp, err := b.blobs.BatchReadBlobs(ctx, req)
	if err != nil {
		return err
	}
	if len(resp.GetResponses()) != len(blobs) {
		return fmt.Errorf("got %d blobs, want %d", len(resp.GetResponses()), len(blobs))
	}
	var errs []error
	for i, result := range resp.GetResponses() {
		errs = append(errs, b.checkStored(ctx, blobs[i].file), blobs[i].checkReceived(result.GetData()))
	}
	return errors.Join(errs...)
}
