// Package keptreply uses a reply after its scope's Close, under a Loan.
package keptreply

import (
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

// Run fetches a blob.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	blobs := origin.Dial(t, r)

	ctx, scope := r.NewScope(t.Context())
	reply, err := blobs.Call(ctx, &testpb.Blob{Id: 1})
	if err != nil {
		scope.Close()
		t.Fatal(err)
	}
	loan := scope.Keep(reply)
	scope.Close()

	drive.Equal(t, reply.Data, drive.Payload(1))
	loan.Release()
	drive.Recycled(t, r, testpb.Blobs_Call_FullMethodName)
}
