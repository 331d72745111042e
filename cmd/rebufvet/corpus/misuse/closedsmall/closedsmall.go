// Package closedsmall decodes two small messages, which share their scope's memory. It keeps one,
// and reads the other after Close.
package closedsmall

import (
	"testing"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebufproto"
	"github.com/rebuf/rebuf/rebuftest"
)

// Run decodes the messages.
func Run(t testing.TB) {
	r := rebuftest.New(t)
	encoded, err := rebufproto.Marshal(&testpb.Blob{Parts: []*testpb.Blob{{Id: 7}}})
	drive.Must(t, err)

	_, scope := r.NewScope(t.Context())
	var kept, other testpb.Blob
	drive.Must(t, scope.Unmarshal(encoded, &kept))
	drive.Must(t, scope.Unmarshal(encoded, &other))
	loan := scope.Keep(&kept)
	scope.Close()
	drive.Same(t, kept.Parts[0].Id, 7)
	loan.Release()
	t.Log(other.Parts[0].Id) // fault
}
