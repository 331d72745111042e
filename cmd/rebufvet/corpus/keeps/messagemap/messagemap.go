// Package messagemap copies a request's map into its own. Under WithMessageScopes the values still
// lead to borrowed messages.
package messagemap

import (
	"context"
	"maps"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	records.UnimplementedRecordsServer
	mu     sync.Mutex
	routes map[int32]*records.Record
}

func (s *server) Put(_ context.Context, req *records.Record) (*records.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.routes, req.ByNumber)
	return &records.Record{}, nil
}

func (s *server) isLocal(port int32) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.HasPrefix(s.routes[port].GetChild().GetText(), "l") // fault
}

// Run adds a route and looks it up.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithMessageScopes(records.Records_Put_FullMethodName))
	s := &server{routes: map[int32]*records.Record{}}
	srv := grpc.NewServer(r.ServerOptions()...)
	records.RegisterRecordsServer(srv, s)
	conn := drive.Serve(t, srv)

	route := &records.Record{Child: &records.Record{Text: "local"}}
	drive.Put(t, conn, &records.Record{ByNumber: map[int32]*records.Record{80: route}})
	drive.Recycled(t, r, records.Records_Put_FullMethodName)
	drive.Same(t, s.isLocal(80), true)
}
