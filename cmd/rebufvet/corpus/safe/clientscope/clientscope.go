// Package clientscope writes out a reply before it closes the reply's scope, and returns only the
// note.
package clientscope

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

type client struct {
	recycler *rebuf.Recycler
	blobs    testpb.BlobsClient
}

func (c client) fetch(ctx context.Context, id int64, w io.Writer) (name string, err error) {
	ctx, scope := c.recycler.NewScope(ctx)
	defer scope.Close()
	reply, err := c.blobs.Call(ctx, &testpb.Blob{Id: id})
	if err != nil {
		return "", err
	}
	_, err = w.Write(reply.Data)
	return reply.Note, err
}

// Run fetches two blobs.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	c := client{r, origin.Dial(t, r)}
	var file bytes.Buffer
	for id := range int64(2) {
		name, err := c.fetch(t.Context(), id, &file)
		drive.Must(t, err)
		drive.Same(t, name, fmt.Sprint("blob", id))
	}
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
	drive.Equal(t, file.Bytes(), drive.Payloads(2))
}
