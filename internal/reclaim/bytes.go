// Package reclaim recycles the memory that the collector finds unreachable. Package
// autopool is its public face, and explains the idea, the costs and the limits.
package reclaim

import (
	"bytes"
	"fmt"
	"math"
	"slices"
)

// Bytes is a pool of byte arrays. A nil or zero one allocates as usual.
type Bytes struct {
	ledger  *ledger
	classes []class // those that fit the budget, smallest first
}

// NewBytes returns a pool that has at most budgetBytes armed or idle. A positive heapShare also holds it
// to that fraction of the heap. If shared, it has that fraction together with all the others of its
// kind: libraries in one process each make a Recycler, but have one heap.
func NewBytes(budgetBytes int, heapShare float64, shared bool) (*Bytes, error) {
	l, err := newLedger(budgetBytes, minSize, heapShare)
	if err != nil {
		return nil, err
	}
	l.shared = shared
	p := &Bytes{ledger: l}
	for _, makeClass := range classMakers {
		p.classes = append(p.classes, makeClass(l))
	}
	p.classes = slices.DeleteFunc(p.classes, func(c class) bool { return c.size > budgetBytes })
	return p, nil
}

// Make is make([]byte, n).
func (p *Bytes) Make(n int) []byte {
	if n < 0 {
		panic(fmt.Sprintf("autopool: negative size %d", n))
	}
	data, dirty := p.Array(n)
	if data == nil {
		return make([]byte, n)
	}
	if dirty {
		clear(data)
	}
	return data[:n:n]
}

// Join is bytes.Join(pieces, nil), with no spare capacity.
func (p *Bytes) Join(pieces [][]byte) []byte {
	n := 0
	for _, piece := range pieces {
		if len(piece) > math.MaxInt-n {
			panic("autopool: joined length overflows int")
		}
		n += len(piece)
	}
	data, _ := p.Array(n)
	if data == nil {
		return slices.Clip(bytes.Join(pieces, nil))
	}
	rest := data
	for _, piece := range pieces {
		rest = rest[copy(rest, piece):]
	}
	return data[:n:n]
}

// Array returns n bytes with the capacity of their whole array, or nil if the caller
// should allocate as usual. Dirty ones show what their last owner wrote.
func (p *Bytes) Array(n int) (data []byte, dirty bool) {
	if p == nil || n < minSize {
		return nil, false
	}
	wanted, _ := slices.BinarySearchFunc(p.classes, n, func(c class, n int) int { return c.size - n })
	// Whatever stays idle is lost at the next collection, so borrow freely.
	for i := wanted; i < len(p.classes) && p.classes[i].size <= 2*n; i++ {
		if array := p.classes[i].reuse(); array != nil {
			return array[:n], true
		}
	}
	if wanted == len(p.classes) || !p.ledger.miss(p.classes[wanted].size) {
		return nil, false
	}
	return p.classes[wanted].allocate()[:n], false
}

// Stats returns a consistent snapshot.
func (p *Bytes) Stats() Stats {
	if p == nil || p.ledger == nil {
		return Stats{}
	}
	return p.ledger.snapshot()
}
