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
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type server struct {
	mu     sync.Mutex
	routes map[int32]*testpb.Proto3
}

func (s *server) Put(_ context.Context, req *testpb.Proto3) (*testpb.Proto3, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.routes, req.ByNumber)
	return &testpb.Proto3{}, nil
}

func (s *server) isLocal(port int32) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.HasPrefix(s.routes[port].GetChild().GetText(), "l") // fault
}

// Run adds a route and looks it up.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithMessageScopes(records.PutFullMethodName))
	s := &server{routes: map[int32]*testpb.Proto3{}}
	srv := grpc.NewServer(r.ServerOptions()...)
	records.RegisterRecordsServer(srv, s)
	conn := drive.Serve(t, srv)

	route := &testpb.Proto3{Child: &testpb.Proto3{Text: "local"}}
	drive.Put(t, conn, &testpb.Proto3{ByNumber: map[int32]*testpb.Proto3{80: route}})
	drive.Recycled(t, r, records.PutFullMethodName)
	drive.Same(t, s.isLocal(80), true)
}
