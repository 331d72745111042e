// Package encodedrows keeps only what package rebufproto makes of its request.
package encodedrows

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebufproto"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	testpb.UnimplementedBlobsServer
	mu     sync.Mutex
	rows   [][]byte
	packed []*anypb.Any
	copies []proto.Message
}

func (s *server) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	exact := rebufproto.MarshalOptions{Deterministic: true}
	row, err1 := rebufproto.Marshal(req)
	sorted, err2 := exact.Marshal(req)
	tagged, err3 := exact.MarshalAppend(append(make([]byte, 0, 1+exact.Size(req)), 'v'), req)
	s.rows = append(s.rows, row, sorted, tagged)

	packed, err4 := rebufproto.NewAny(req)
	repacked := new(anypb.Any)
	err5 := rebufproto.MarshalAny(repacked, req, exact)
	s.packed = append(s.packed, packed, repacked)
	return &testpb.Blob{}, errors.Join(err1, err2, err3, err4, err5, s.decode(req.Data))
}

// decode keeps the message that a payload encodes.
func (s *server) decode(data []byte) error {
	lenient := rebufproto.UnmarshalOptions{DiscardUnknown: true}
	packed := &anypb.Any{TypeUrl: "type.googleapis.com/rebuf.test.Blob", Value: data}
	var first, second, third testpb.Blob
	fourth, err := rebufproto.UnmarshalNewAny(packed, lenient)
	s.copies = append(s.copies, &first, &second, &third, fourth)
	return errors.Join(
		err, rebufproto.Unmarshal(data, &first), lenient.Unmarshal(data, &second), rebufproto.UnmarshalAny(packed, &third, lenient),
	)
}

// Run stores a request, and reads all that was kept of it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithMessageScopes(testpb.Blobs_Call_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(srv, s)
	conn := drive.Serve(t, srv)

	inner, err := proto.Marshal(drive.Blob(0))
	drive.Must(t, err)
	drive.Call(t, conn, &testpb.Blob{Data: inner})
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, row := range append(s.rows, s.packed[0].Value, s.packed[1].Value) {
		drive.Same(t, bytes.HasSuffix(row, inner), true)
	}
	for _, copied := range s.copies {
		drive.Same(t, proto.Equal(copied, drive.Blob(0)), true)
	}
}
