package parts_test

import (
	"testing"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/testpb"
)

func TestMayBeLentNeverMissesLentBytes(t *testing.T) {
	lent := (*block.Heap)(nil).Wrap(make([]byte, 100), nil)
	defer lent.Release()
	for _, count := range []int{1, 5, 1000} {
		m := new(testpb.Blob)
		for range count {
			m.Parts = append(m.Parts, &testpb.Blob{Data: make([]byte, 100)})
		}
		if count <= 5 && parts.MayBeLent(m) {
			t.Errorf("a message of %d ordinary parts may be lent", count)
		}
		m.Parts[count-1].Data = lent.Freeze()
		if !parts.MayBeLent(m) {
			t.Errorf("the last of %d parts was missed", count)
		}
	}
}
