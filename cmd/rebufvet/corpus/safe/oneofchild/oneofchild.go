// Package oneofchild stores a sub-message from a oneof, and later reads only its text. WithScopes
// lends neither structs nor strings.
package oneofchild

import (
	"context"
	"hash/crc32"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	records.UnimplementedRecordsServer
	owner atomic.Pointer[records.Record]
}

func (s *server) Put(_ context.Context, req *records.Record) (*records.Record, error) {
	switch choice := req.GetChoice().(type) {
	case *records.Record_ChosenChild:
		s.owner.Store(choice.ChosenChild)
	case *records.Record_ChosenData:
		return &records.Record{Checksum: crc32.ChecksumIEEE(choice.ChosenData)}, nil
	}
	return &records.Record{}, nil
}

// Run sets the owner and reads its name.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(records.Records_Put_FullMethodName))
	s := &server{}
	srv := grpc.NewServer(r.ServerOptions()...)
	records.RegisterRecordsServer(srv, s)
	conn := drive.Serve(t, srv)

	owner := &records.Record{Text: "alpha", Data: drive.Payload(0)}
	drive.Put(t, conn, &records.Record{Choice: &records.Record_ChosenChild{ChosenChild: owner}})
	drive.Recycled(t, r, records.Records_Put_FullMethodName)
	drive.Same(t, s.owner.Load().GetText(), "alpha")
}
