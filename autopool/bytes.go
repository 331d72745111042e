package autopool

import (
	"bytes"
	"fmt"
	"math"
	"slices"
)

// Bytes is a pool of byte slices, each recycled once nothing points into its
// array. It is safe for concurrent use, and needs no closing.
//
// It recycles slices from 16 KiB to 64 MiB, and aligns those to at least 64
// bytes. Other sizes are ordinary allocations, as is everything from a nil or
// zero Bytes. A slice that is kept holds on to its whole array, which is up to a
// quarter longer if it is new, and up to twice as long if it is reused.
type Bytes struct {
	ledger  *ledger
	classes []class // those that fit the budget, smallest first
	sizes   []int   // of classes
}

// NewBytes returns a pool that has at most budgetBytes armed or idle, and so adds
// about that much to peak memory. A budget of 0 turns recycling off; any other
// must have room for one slice.
func NewBytes(budgetBytes int, opts ...Option) (*Bytes, error) {
	var c config
	for _, opt := range opts {
		if err := opt(&c); err != nil {
			return nil, err
		}
	}
	l, err := newLedger(budgetBytes, minSize, c)
	if err != nil {
		return nil, err
	}
	p := &Bytes{ledger: l}
	for _, makeClass := range classMakers {
		next := makeClass(l)
		if next.size() > budgetBytes {
			break
		}
		p.classes = append(p.classes, next)
		p.sizes = append(p.sizes, next.size())
	}
	return p, nil
}

// Make is make([]byte, n): the slice is zeroed, its capacity is n, and it is the
// caller's for as long as anything points into it. Make panics if n is negative.
func (p *Bytes) Make(n int) []byte {
	if n < 0 {
		panic(fmt.Sprintf("autopool: negative size %d", n))
	}
	data, dirty := p.get(n)
	if data == nil {
		return make([]byte, n)
	}
	if dirty {
		clear(data)
	}
	return data
}

// Join is bytes.Join(pieces, nil): it returns a copy of the pieces, end to end,
// with no spare capacity. It is faster than Make and copy, as it need not zero
// what it is about to overwrite. It keeps no reference to the pieces.
func (p *Bytes) Join(pieces [][]byte) []byte {
	n := 0
	for _, piece := range pieces {
		if len(piece) > math.MaxInt-n {
			panic("autopool: joined length overflows int")
		}
		n += len(piece)
	}
	data, _ := p.get(n)
	if data == nil {
		return slices.Clip(bytes.Join(pieces, nil))
	}
	rest := data
	for _, piece := range pieces {
		rest = rest[copy(rest, piece):]
	}
	return data
}

// get returns a slice of length and capacity n, or nil if the caller should
// allocate as usual. A dirty one shows what its last owner wrote.
func (p *Bytes) get(n int) (data []byte, dirty bool) {
	if p == nil || n < minSize {
		return nil, false
	}
	wanted, _ := slices.BinarySearch(p.sizes, n)
	if wanted == len(p.sizes) {
		return nil, false
	}
	// Whatever stays idle is lost at the next collection, so borrow freely.
	for i := wanted; i < len(p.sizes) && p.sizes[i] <= 2*n; i++ {
		if array := p.classes[i].reuse(); array != nil {
			return array[:n:n], true
		}
	}
	if !p.ledger.miss(p.sizes[wanted]) {
		return nil, false
	}
	return p.classes[wanted].allocate()[:n:n], false
}

// Stats returns a consistent snapshot.
func (p *Bytes) Stats() Stats {
	if p == nil || p.ledger == nil {
		return Stats{}
	}
	return p.ledger.snapshot()
}
