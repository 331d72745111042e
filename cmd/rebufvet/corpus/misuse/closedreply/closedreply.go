// Package closedreply returns a reply's payload from a function that closes the reply's scope.
package closedreply

import (
	"context"
	"crypto/sha256"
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

func (c client) fetch(ctx context.Context, id int64) ([]byte, error) {
	ctx, scope := c.recycler.NewScope(ctx)
	defer scope.Close()
	reply, err := c.blobs.Call(ctx, &testpb.Blob{Id: id})
	return reply.GetData(), err
}

// Run fetches a blob and hashes it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	data, err := client{r, origin.Dial(t, r)}.fetch(t.Context(), 1)
	drive.Must(t, err)
	t.Log(sha256.Sum256(data)) // fault
}
