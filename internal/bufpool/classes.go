package bufpool

import (
	"math"
	"math/bits"
	"slices"
)

const (
	// framing is the room above a power of two for a payload's tags and its
	// neighbouring fields. It is one page of the Go heap.
	framing = 8 << 10

	digitBits = 5
	digitMask = 1<<digitBits - 1
)

// defaultClasses has four classes for each doubling from 1 KiB to 64 MiB, and
// from 64 KiB a fifth that fits a power of two with its framing.
func defaultClasses() []int {
	const largest = 64 << 20
	sizes := []int{64, 128, 256, 512, largest, largest + framing}
	for base := 1 << 10; base < largest; base *= 2 {
		sizes = append(sizes, base, base+base/4, base+base/2, base+base/4*3)
		if base/4 > framing {
			sizes = append(sizes, base+framing)
		}
	}
	return sizes
}

// A classTable maps sizes to classes in a time that does not depend on how
// many there are. It is a radix tree over size-1, with one root for each bit
// length. A branch ends as soon as at most one class boundary falls inside it,
// which for the default classes is at the root.
type classTable struct {
	count int
	// sizes ascends, and ends with a sentinel at index count that fits anything.
	sizes    []int
	roots    [bits.UintSize]node
	children []node
}

// A node's entry is the first class that may fit, or the complement of the
// index of a child node.
type node [1 << digitBits]int32

func newClassTable(sizes []int) classTable {
	sizes = slices.Compact(slices.Sorted(slices.Values(sizes)))
	t := classTable{count: len(sizes), sizes: append(sizes, math.MaxInt)}
	for shift := range bits.UintSize - digitBits {
		t.roots[shift] = t.build(0, shift)
	}
	return t
}

// build returns the node whose entries each cover 1<<shift keys, from base up.
func (t *classTable) build(base uint, shift int) (n node) {
	for digit := range uint(digitMask + 1) {
		lowest := base + digit<<shift
		first, last := t.search(lowest), t.search(lowest+1<<shift-1)
		if last-first <= 1 {
			n[digit] = int32(first)
			continue
		}
		childShift := max(shift-digitBits, 0)
		child := t.build(lowest&^(digitMask<<childShift), childShift)
		n[digit] = ^int32(len(t.children))
		t.children = append(t.children, child)
	}
	return n
}

// search returns the first class larger than key.
func (t *classTable) search(key uint) int {
	class, _ := slices.BinarySearch(t.sizes, int(min(key+1, math.MaxInt)))
	return class
}

// roundUp returns the smallest class of at least size bytes, or count if there
// is none. The size is positive.
func (t *classTable) roundUp(size int) int {
	key := uint(size - 1)
	shift := bits.Len(key|digitMask) - digitBits
	entry := t.roots[shift&(bits.UintSize-1)][key>>(shift&63)&digitMask]
	for entry < 0 {
		shift = max(shift-digitBits, 0)
		entry = t.children[^entry][key>>(shift&63)&digitMask]
	}
	if t.sizes[entry] < size {
		entry++
	}
	return int(entry)
}
