// Package clientworker hands a context with a scope to a worker, which makes the call and caches the reply.
package clientworker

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

type job struct {
	ctx  context.Context
	done chan error
}

type fetcher struct {
	client testpb.BlobsClient
	jobs   chan job
	cached []byte
}

func (f *fetcher) work() {
	for j := range f.jobs {
		reply, err := f.client.Call(j.ctx, &testpb.Blob{Id: 1})
		f.cached = reply.GetData()
		j.done <- err
	}
}

func (f *fetcher) refresh(ctx context.Context, r *rebuf.Recycler) error {
	ctx, scope := r.NewScope(ctx)
	defer scope.Close()
	j := job{ctx, make(chan error)}
	f.jobs <- j
	return <-j.done
}

var blobs = &fetcher{jobs: make(chan job)}

// Run fills the cache, and hashes what is in it.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	blobs.client = origin.Dial(t, r)
	go blobs.work()
	defer close(blobs.jobs)
	drive.Must(t, blobs.refresh(t.Context(), r))
	t.Log(sha256.Sum256(blobs.cached)) // fault
}
