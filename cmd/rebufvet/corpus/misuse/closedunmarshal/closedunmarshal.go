// Package closedunmarshal decodes a queue's message with Scope.Unmarshal, and reads it after Close.
package closedunmarshal

import (
	"hash/crc32"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

// Run decodes one message.
func Run(t testing.TB) {
	r := rebuftest.New(t)
	encoded, err := proto.Marshal(drive.Blob(0))
	drive.Must(t, err)

	_, scope := r.NewScope(t.Context())
	var msg testpb.Blob
	err = scope.Unmarshal(encoded, &msg)
	scope.Close()
	drive.Must(t, err)
	t.Log(crc32.ChecksumIEEE(msg.Data)) // fault
}
