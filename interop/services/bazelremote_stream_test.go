package services

import (
	"context"
	"strings"
	"testing"

	pb "github.com/buchgr/bazel-remote/v2/genproto/build/bazel/remote/execution/v2"

	"github.com/rebuf/rebuf/internal/testutil"
)

func TestBazelRemoteStreamsFiles(t *testing.T) {
	files := mixedFiles(t)
	eachCompressor(t, func(t *testing.T, newSide setup, compressor pb.Compressor_Value) {
		b := startBazelRemote(t, newSide(t, streamWrite), newSide(t, streamRead), roomyCache)
		blobs, wireSize := encodeAll(files, compressor)
		must(t, concurrently(blobs, func(item blob) error {
			if err := b.upload(t.Context(), item); err != nil {
				return err
			}
			return b.verify(t.Context(), item)
		}))
		b.server.wantRecycled(t, streamWrite, len(files), wireSize)
		b.client.wantRecycled(t, streamRead, len(files), wireSize)
	})
}

func TestBazelRemoteSurvivesAnInterruptedUpload(t *testing.T) {
	f := mediumFile(t)
	eachCompressor(t, func(t *testing.T, newSide setup, compressor pb.Compressor_Value) {
		b := startBazelRemote(t, newSide(t, streamWrite), stock(t), roomyCache)
		item := encode(f, compressor)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		_, err := b.startUpload(ctx, item, len(item.wire)-1)
		must(t, err)
		testutil.Eventually(t, "the server has recycled a message", func() bool {
			return b.server.recycler.Stats().Methods[streamWrite].RecycledBytes > 0
		})
		interrupt()
		b.server.wantOneAbandoned(t, streamWrite)
		if b.has(t.Context(), f) {
			t.Error("the cache has the blob, want it dropped")
		}

		must(t, b.upload(t.Context(), item))
		must(t, b.verify(t.Context(), item))
		b.server.wantRecycled(t, streamWrite, 1, int64(len(item.wire)))
	})
}

func TestBazelRemoteRefusesAStreamWithAWrongDigest(t *testing.T) {
	f := mediumFile(t)
	eachCompressor(t, func(t *testing.T, newSide setup, compressor pb.Compressor_Value) {
		b := startBazelRemote(t, newSide(t, streamWrite), stock(t), roomyCache)
		err := b.upload(t.Context(), encode(f.corrupted(), compressor))
		if err == nil || !strings.Contains(err.Error(), "checksums don't match") {
			t.Errorf("upload = %v, want a checksum mismatch", err)
		}
		b.server.wantOneAbandoned(t, streamWrite)
		if b.has(t.Context(), f) {
			t.Error("the cache has the blob, want it refused")
		}

		item := encode(f, compressor)
		must(t, b.upload(t.Context(), item))
		must(t, b.verify(t.Context(), item))
		b.server.wantRecycled(t, streamWrite, 1, int64(len(item.wire)))
	})
}
