// Package clientcopies copies the data of each message that a helper hands it from a stream.
package clientcopies

import (
	"context"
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

// Run joins three blobs.
func Run(t testing.TB) {
	r := rebuftest.New(t, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
	client := origin.Dial(t, r)
	ctx, scope := r.NewScope(t.Context())
	defer scope.Close()
	var all []byte
	drive.Must(t, each(ctx, client, func(blob *testpb.Blob) { all = append(all, blob.Data...) }))
	drive.Equal(t, all, drive.Payloads(3))
}
