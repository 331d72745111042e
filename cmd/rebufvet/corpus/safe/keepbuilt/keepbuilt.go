// Package keepbuilt decodes into a struct from NewIn, and uses Keep to read it after Close.
package keepbuilt

import (
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebufproto"
	"github.com/rebuf/rebuf/rebuftest"
)

// Run decodes one small message.
func Run(t testing.TB) {
	r := rebuftest.New(t)
	encoded, err := rebufproto.Marshal(&testpb.Blob{Id: 7, Data: []byte("small")})
	drive.Must(t, err)

	_, scope := r.NewScope(t.Context())
	msg := rebuf.NewIn[testpb.Blob](scope)
	err = scope.Unmarshal(encoded, msg)
	loan := scope.Keep(msg)
	scope.Close()
	drive.Must(t, err)
	drive.Same(t, msg.Id, 7)
	drive.Equal(t, msg.Data, []byte("small"))
	loan.Release()
}
