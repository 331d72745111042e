package block_test

import (
	"math/rand/v2"
	"testing"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/bufpool"
)

func isShared(data []byte) bool {
	piece := block.Share(data, true)
	if piece != nil {
		piece.Free()
	}
	return piece != nil
}

// There are enough blocks to grow every stripe twice. They are neighbours, so an
// entry that is misplaced or left behind matches the wrong bytes.
func TestIndexFindsExactlyTheFrozenBlocks(t *testing.T) {
	const count, size = 8000, block.MinPiece + 1
	heap, random := block.NewHeap(bufpool.New(bufpool.Config{}), nil, nil), rand.New(rand.NewPCG(1, 2))
	memory := make([]byte, (count+1)*size)
	handles := make(map[int]block.Handle)
	for round, frozenPercent := range []int{100, 50, 2, 0, 90} {
		for _, i := range random.Perm(count) {
			handle, frozen := handles[i]
			switch wanted := random.IntN(100) < frozenPercent; {
			case wanted && !frozen:
				handles[i] = heap.Wrap(memory[i*size:][:size], nil)
			case frozen && !wanted:
				handle.Release()
				delete(handles, i)
			}
		}
		for i := range count {
			_, frozen := handles[i]
			inside, straddling := memory[i*size+1:][:size-1], memory[i*size+1:][:size]
			if isShared(inside) != frozen || isShared(straddling) {
				t.Fatalf("round %d: the wrong answer for block %d, whose being frozen is %t", round, i, frozen)
			}
		}
	}
}
