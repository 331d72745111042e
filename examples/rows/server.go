package main

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/examples/rows/rowspb"
	"github.com/rebuf/rebuf/rebufproto"
)

const pageRows = 1000

var scopes = rebuf.WithScopes(rowspb.Rows_List_FullMethodName, rowspb.Rows_Scan_FullMethodName)

// A server answers from encoded rows, which stand for what a storage engine would return.
type server struct {
	rowspb.UnimplementedRowsServer
	stored [][]byte
}

func newServer(rows int) (*server, error) {
	s := new(server)
	for id := range uint32(rows) {
		encoded, err := rebufproto.Marshal(makeRow(id))
		if err != nil {
			return nil, err
		}
		s.stored = append(s.stored, encoded)
	}
	return s, nil
}

func makeRow(id uint32) *rowspb.Row {
	row := &rowspb.Row{Id: id}
	for _, column := range []string{"name", "owner", "state", "checksum"} {
		row.Cells = append(row.Cells, &rowspb.Cell{Column: column, Value: fmt.Appendf(nil, "the %s of row %d", column, id)})
	}
	return row
}

// List builds its response in the call's scope, which recycles that once it has been sent.
func (s *server) List(ctx context.Context, req *rowspb.Range) (*rowspb.Page, error) {
	stored := s.find(req)
	return buildPage(rebuf.ScopeFrom(ctx), stored[:min(len(stored), pageRows)])
}

// Scan gives each page a scope of its own, since the call's would keep them all until it ends.
func (s *server) Scan(req *rowspb.Range, stream rowspb.Rows_ScanServer) error {
	for stored := range slices.Chunk(s.find(req), pageRows) {
		if err := sendPage(stream, stored); err != nil {
			return err
		}
	}
	return nil
}

func sendPage(stream rowspb.Rows_ScanServer, stored [][]byte) error {
	_, scope := rebuf.RecyclerFrom(stream.Context()).NewScope(stream.Context())
	defer scope.Close() // Send has encoded the page by then
	page, err := buildPage(scope, stored)
	if err != nil {
		return err
	}
	return stream.Send(page)
}

// buildPage returns a page that is borrowed from scope. With a nil scope, it is ordinary memory.
func buildPage(scope *rebuf.Scope, stored [][]byte) (*rowspb.Page, error) {
	page := rebuf.NewIn[rowspb.Page](scope)
	page.Rows = rebuf.MakeIn[*rowspb.Row](scope, len(stored))
	for i, encoded := range stored {
		page.Rows[i] = rebuf.NewIn[rowspb.Row](scope)
		if err := scope.Unmarshal(encoded, page.Rows[i]); err != nil {
			return nil, status.Errorf(codes.DataLoss, "a stored row is corrupt: %v", err)
		}
	}
	return page, nil
}

// find returns as much of the range as exists.
func (s *server) find(req *rowspb.Range) [][]byte {
	rest := s.stored[min(uint64(req.GetFirst()), uint64(len(s.stored))):]
	return rest[:min(uint64(req.GetCount()), uint64(len(rest)))]
}
