// Package clientrows collects the messages that a helper hands it from a stream, while its scope is still open.
package clientrows

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/origin"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

func each(ctx context.Context, client testpb.BlobsClient, visit func(*testpb.Blob)) error {
	stream, err := client.Download(ctx, &testpb.Blob{Id: 3})
	if err != nil {
		return err
	}
	for {
		blob, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		visit(blob)
	}
}

// Run hashes the first of three blobs.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	client := origin.Dial(t, r)
	ctx, scope := r.NewScope(t.Context())
	defer scope.Close()
	var blobs []*testpb.Blob
	drive.Must(t, each(ctx, client, func(blob *testpb.Blob) { blobs = append(blobs, blob) }))
	t.Log(sha256.Sum256(blobs[0].Data)) // fault
}
