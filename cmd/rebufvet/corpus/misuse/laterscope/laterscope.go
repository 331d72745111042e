// Package laterscope relies on an Abandon to cover a scope that is nested in the abandoned one afterwards.
package laterscope

import (
	"crypto/sha256"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

// Run fetches a blob and hashes it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	blobs := origin.Dial(t, r)
	ctx, outer := r.NewScope(t.Context())
	defer outer.Close()
	outer.Abandon()

	ctx, inner := r.NewScope(ctx)
	reply, err := blobs.Call(ctx, &testpb.Blob{Id: 1})
	inner.Close()
	drive.Must(t, err)
	t.Log(sha256.Sum256(reply.Data)) // fault
}
