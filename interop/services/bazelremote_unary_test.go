package services

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"

	pb "github.com/buchgr/bazel-remote/v2/genproto/build/bazel/remote/execution/v2"
)

// pauseCollector lets a test count the bytes of a few unary requests. One that a collection
// catches between its decoding and its handler is left to the collector, and is not counted.
func pauseCollector(t *testing.T) {
	percent := debug.SetGCPercent(-1)
	t.Cleanup(func() { debug.SetGCPercent(percent) })
}

func startBatches(t *testing.T, newSide setup) *bazelRemote {
	t.Helper()
	pauseCollector(t)
	return startBazelRemote(t, newSide(t, batchUpdate), newSide(t, batchRead), roomyCache)
}

func TestBazelRemoteMovesBatches(t *testing.T) {
	files := append(smallFiles(t), toolchainFiles(t, "src/go/parser/*.go")...)
	eachCompressor(t, func(t *testing.T, newSide setup, compressor pb.Compressor_Value) {
		b := startBatches(t, newSide)
		blobs, wireSize := encodeAll(files, compressor)
		batches := slices.Collect(slices.Chunk(blobs, 4))
		must(t, concurrently(batches, func(batch []blob) error {
			if err := b.uploadBatch(t.Context(), batch); err != nil {
				return err
			}
			return b.verifyBatch(t.Context(), batch)
		}))
		b.server.wantRecycled(t, batchUpdate, len(batches), wireSize)
		b.client.wantRecycled(t, batchRead, len(batches), wireSize)
	})
}

// The refusal is a status in a successful response, so the call recycles all the same.
func TestBazelRemoteRefusesOneBlobOfABatch(t *testing.T) {
	files := toolchainFiles(t, "src/net/http/server.go", "src/net/http/transport.go")
	good, bad := files[0], files[1].corrupted()
	eachCompressor(t, func(t *testing.T, newSide setup, compressor pb.Compressor_Value) {
		b := startBatches(t, newSide)
		blobs, wireSize := encodeAll([]file{bad, good}, compressor)
		if err := b.uploadBatch(t.Context(), blobs); err == nil {
			t.Error("the batch was accepted, want one blob refused")
		}
		if b.has(t.Context(), bad) {
			t.Error("the cache has the corrupted blob, want it refused")
		}
		must(t, b.verifyBatch(t.Context(), blobs[1:]))
		b.server.wantRecycled(t, batchUpdate, 1, wireSize)
	})
}

func TestBazelRemoteInlinesActionResults(t *testing.T) {
	files := smallFiles(t)
	stdout := toolchainFiles(t, "src/fmt/print.go")[0]
	received := totalSize(files) + int64(len(files))*stdout.size()
	eachSetup(t, strict, func(t *testing.T, newSide setup) {
		pauseCollector(t)
		b := startBazelRemote(t, newSide(t, updateResult), newSide(t, updateResult, getResult), roomyCache)
		must(t, concurrently(files, func(output file) error { return b.cacheAction(t.Context(), output, stdout) }))
		b.server.wantRecycled(t, updateResult, len(files), received)
		b.client.wantRecycled(t, updateResult, len(files), received)
		b.client.wantRecycled(t, getResult, len(files), received)
	})
}

// cacheAction stores a result with inlined files and gets it again, checking their digests throughout.
func (b *bazelRemote) cacheAction(ctx context.Context, output, stdout file) error {
	ctx, scope := b.client.recycler.NewScope(ctx)
	defer scope.Close()
	action := digestOf(newFile("action", []byte("build "+output.name)))
	echoed, err := b.actions.UpdateActionResult(ctx, &pb.UpdateActionResultRequest{
		ActionDigest: action,
		ActionResult: &pb.ActionResult{
			OutputFiles: []*pb.OutputFile{{Path: output.name, Digest: digestOf(output), Contents: output.data}},
			StdoutRaw:   stdout.data,
		},
	})
	if err != nil {
		return err
	}
	fetched, err := b.actions.GetActionResult(ctx, &pb.GetActionResultRequest{
		ActionDigest:      action,
		InlineStdout:      true,
		InlineOutputFiles: []string{output.name},
	})
	if err != nil {
		return err
	}
	errs := []error{b.checkStored(ctx, output), b.checkStored(ctx, stdout)}
	for what, result := range map[string]*pb.ActionResult{"the echoed result": echoed, "the fetched result": fetched} {
		if len(result.GetOutputFiles()) != 1 {
			return fmt.Errorf("%s has %d files, want 1", what, len(result.GetOutputFiles()))
		}
		errs = append(errs,
			output.checkBytes(what, result.GetOutputFiles()[0].GetContents()),
			stdout.checkBytes(what, result.GetStdoutRaw()))
	}
	return errors.Join(errs...)
}
