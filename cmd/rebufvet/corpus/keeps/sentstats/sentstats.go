// Package sentstats has a stats handler that remembers the latest message that a stream has sent.
package sentstats

import (
	"context"
	"hash/crc32"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
}

func (*server) Download(_ *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
	page := rebuf.NewIn[testpb.Blob](rebuf.ScopeFrom(stream.Context()))
	page.Data = drive.Payload(0)
	return stream.Send(page)
}

type recorder struct {
	mu   sync.Mutex
	last *testpb.Blob
}

func (*recorder) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*recorder) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*recorder) HandleConn(context.Context, stats.ConnStats)                       {}

func (r *recorder) HandleRPC(_ context.Context, event stats.RPCStats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if sent, ok := event.(*stats.OutPayload); ok {
		r.last = sent.Payload.(*testpb.Blob)
	}
}

func (r *recorder) checksum() uint32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return crc32.ChecksumIEEE(r.last.Data) // fault
}

// Run downloads a page, and then looks at the record.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	record := &recorder{}
	srv := grpc.NewServer(append(r.ServerOptions(), grpc.StatsHandler(record))...)
	testpb.RegisterBlobsServer(srv, &server{})
	conn := drive.Serve(t, srv)

	drive.Download(t, conn, &testpb.Blob{})
	drive.Recycled(t, r, testpb.Blobs_Download_FullMethodName)
	t.Log(record.checksum())
}
