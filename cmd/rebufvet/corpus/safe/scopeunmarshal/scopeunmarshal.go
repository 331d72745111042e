// Package scopeunmarshal decodes a queue's messages with Scope.Unmarshal, and returns only a string
// and a number past Close.
package scopeunmarshal

import (
	"context"
	"hash/crc32"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

func summarize(ctx context.Context, r *rebuf.Recycler, encoded []byte) (name string, sum uint32, err error) {
	_, scope := r.NewScope(ctx)
	defer scope.Close()
	var msg testpb.Blob
	if err := scope.Unmarshal(encoded, &msg); err != nil {
		return "", 0, err
	}
	return msg.Note, crc32.ChecksumIEEE(msg.Data), nil
}

// Run decodes one message.
func Run(t testing.TB) {
	r := rebuftest.New(t)
	encoded, err := proto.Marshal(drive.Blob(0))
	drive.Must(t, err)
	name, sum, err := summarize(t.Context(), r, encoded)
	drive.Must(t, err)
	drive.Same(t, name, "blob0")
	drive.Same(t, sum, crc32.ChecksumIEEE(drive.Payload(0)))
}
