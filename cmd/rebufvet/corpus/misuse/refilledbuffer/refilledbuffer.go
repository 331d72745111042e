// Package refilledbuffer writes through a bytes.Buffer to memory from a scope, and reads it after Close.
package refilledbuffer

import (
	"bytes"
	"hash/crc32"
	"testing"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/drive"
	"github.com/rebuf/rebuf/rebuftest"
)

// Run encodes a payload in a scope.
func Run(t testing.TB) {
	r := rebuftest.New(t)
	_, scope := r.NewScope(t.Context())
	out := bytes.NewBuffer(scope.AllocDirty(drive.Size)[:0])
	out.Write(drive.Payload(0))
	scope.Close()
	t.Log(crc32.ChecksumIEEE(out.Bytes())) // fault
}
