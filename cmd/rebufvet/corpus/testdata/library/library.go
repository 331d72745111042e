// Package library serves from a store that its callers supply.
package library

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
)

type Store interface {
	Put(key string, value []byte)
}

type server struct {
	testpb.UnimplementedBlobsServer
	store Store
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.store.Put(req.Note, req.Data)
	return &testpb.Blob{}, nil
}

func NewServer(store Store) *grpc.Server {
	srv := grpc.NewServer(rebuf.New(rebuf.WithScopes(testpb.Blobs_Call_FullMethodName)).ServerOptions()...)
	testpb.RegisterBlobsServer(srv, &server{store: store})
	return srv
}
