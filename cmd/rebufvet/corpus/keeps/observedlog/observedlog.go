// Package observedlog logs a payload to a zap core from another package, which keeps the fields.
package observedlog

import (
	"context"
	"hash/crc32"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	log    *zap.Logger
	recent *observer.ObservedLogs
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	var sum uint32
	for _, entry := range s.recent.TakeAll() {
		sum = crc32.ChecksumIEEE(entry.Context[0].Interface.([]byte)) // fault
	}
	s.log.Info("call", zap.Binary("data", req.Data))
	return &testpb.Blob{Id: int64(sum)}, nil
}

// Run makes two calls.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	core, recent := observer.New(zap.InfoLevel)
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{log: zap.New(core), recent: recent})
	conn := drive.Serve(t, srv)

	drive.Call(t, conn, drive.Blob(0))
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Call(t, conn, drive.Blob(1))
}
