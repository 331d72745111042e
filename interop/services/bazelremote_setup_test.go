package services

import (
	"context"
	"errors"
	"io"
	"log"
	"math"
	"net"
	"testing"

	"github.com/buchgr/bazel-remote/v2/cache"
	"github.com/buchgr/bazel-remote/v2/cache/disk"
	pb "github.com/buchgr/bazel-remote/v2/genproto/build/bazel/remote/execution/v2"
	bazelserver "github.com/buchgr/bazel-remote/v2/server"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
)

// Each is scoped on the sides that receive its payloads.
const (
	// The server copies each message through an io.Pipe before its next Recv. The goroutine
	// that does so outlives the handler only after an error, which abandons the scope.
	streamWrite = "/google.bytestream.ByteStream/Write"
	streamRead  = "/google.bytestream.ByteStream/Read"
	// The server writes each blob to disk before it returns.
	batchUpdate = pb.ContentAddressableStorage_BatchUpdateBlobs_FullMethodName
	batchRead   = pb.ContentAddressableStorage_BatchReadBlobs_FullMethodName
	// The same, and its response holds the request's payloads.
	updateResult = pb.ActionCache_UpdateActionResult_FullMethodName
	getResult    = pb.ActionCache_GetActionResult_FullMethodName
)

// roomyCache is a cache size at which no test causes an eviction.
const roomyCache = 1 << 30

// bazelRemote is that project's server over its disk cache, with its default settings. The
// project has no client, so the methods of this type are one.
type bazelRemote struct {
	server, client side
	disk           disk.Cache
	streams        bytestream.ByteStreamClient
	blobs          pb.ContentAddressableStorageClient
	actions        pb.ActionCacheClient
}

func startBazelRemote(tb testing.TB, server, client side, cacheSize int64) *bazelRemote {
	tb.Helper()
	quiet := log.New(io.Discard, "", 0)
	store, err := disk.New(tb.TempDir(), cacheSize, disk.WithAccessLogger(quiet))
	must(tb, err)
	conn := connect(tb, server, client, func(srv *grpc.Server, listener net.Listener) error {
		const validateResults, mangleKeys, assetAPI = true, false, false
		return bazelserver.ServeGRPC(listener, srv, validateResults, mangleKeys, assetAPI, math.MaxInt64,
			store, quiet, quiet)
	})
	return &bazelRemote{
		server:  server,
		client:  client,
		disk:    store,
		streams: bytestream.NewByteStreamClient(conn),
		blobs:   pb.NewContentAddressableStorageClient(conn),
		actions: pb.NewActionCacheClient(conn),
	}
}

func (b *bazelRemote) has(ctx context.Context, f file) bool {
	found, _ := b.disk.Contains(ctx, cache.CAS, f.hash, f.size())
	return found
}

// checkStored checks the digest of the file as the cache has it, without gRPC.
func (b *bazelRemote) checkStored(ctx context.Context, f file) error {
	return f.check("the stored blob", func(w io.Writer) error {
		blob, _, err := b.disk.Get(ctx, cache.CAS, f.hash, f.size(), 0)
		if err != nil {
			return err
		}
		if blob == nil {
			return errors.New("not found")
		}
		defer blob.Close()
		_, err = io.Copy(w, blob)
		return err
	})
}
