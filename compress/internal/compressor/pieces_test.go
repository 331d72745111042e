package compressor

import (
	"bytes"
	"testing"

	"google.golang.org/grpc/mem"
	"pgregory.net/rapid"

	"github.com/rebuf/rebuf/internal/testutil"
)

func TestPiecesArePoolableHoweverOutputIsCut(t *testing.T) {
	data := testutil.Pattern(1, 1<<20)
	nearEdge := rapid.Custom(func(t *rapid.T) int {
		edge := rapid.IntRange(0, 2).Draw(t, "pieces")*pieceSize + rapid.IntRange(0, 1).Draw(t, "scraps")*largestUnpooled
		return max(0, edge+rapid.IntRange(-1, 1).Draw(t, "offset"))
	})
	lengths := rapid.SliceOfN(rapid.OneOf(nearEdge, rapid.IntRange(0, 3*pieceSize)), 0, 8)
	var w pieceWriter
	rapid.Check(t, func(t *rapid.T) {
		var pieces mem.BufferSlice
		w.reset(mem.NewWriter(&pieces, mem.NopBufferPool{}))
		total := 0
		for _, length := range lengths.Draw(t, "lengths") {
			if n, err := w.Write(data[total : total+length]); n != length || err != nil {
				t.Fatalf("Write of %d bytes = %d, %v", length, n, err)
			}
			total += length
		}
		if err := w.flush(); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(pieces.Materialize(), data[:total]) {
			t.Fatal("the output differs")
		}
		for _, piece := range pieces {
			if n := piece.Len(); n == 0 || n > pieceSize || n < total && mem.IsBelowBufferPoolingThreshold(n) {
				t.Fatalf("a piece has %d of %d bytes", n, total)
			}
		}
	})
}
