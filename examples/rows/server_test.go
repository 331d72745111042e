package main

import (
	"errors"
	"io"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/examples/rows/rowspb"
	"github.com/rebuf/rebuf/rebuftest"
)

func TestEveryRowArrives(t *testing.T) {
	for name, r := range map[string]*rebuf.Recycler{"stock": nil, "scoped": rebuf.New(scopes), "checked": rebuftest.New(t, scopes, rebuftest.Strict())} {
		client, stop, err := start(r)
		if err != nil {
			t.Fatal(err)
		}
		const first = storedRows - 2500
		next := uint32(first)
		check := func(page *rowspb.Page) {
			for _, row := range page.GetRows() {
				if !proto.Equal(row, makeRow(next)) {
					t.Fatalf("%s: row %d is %v", name, next, row)
				}
				next++
			}
		}
		page, listErr := client.List(t.Context(), &rowspb.Range{First: first, Count: 300})
		check(page)
		stream, err := client.Scan(t.Context(), &rowspb.Range{First: next, Count: 1 << 31})
		for err == nil {
			page, err = stream.Recv()
			check(page)
		}
		if stop(); listErr != nil || !errors.Is(err, io.EOF) || next != storedRows {
			t.Errorf("%s: the rows ended before %d (%v, %v)", name, next, listErr, err)
		}
	}
}
