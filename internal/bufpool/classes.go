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

// A classTable maps sizes to classes.
type classTable struct {
	count int
	// sizes ascends, and ends with a sentinel at index count that fits anything.
	sizes []int
	// first has the first class that may fit a size, by the length and the leading bits of one less
	// than that size. With the default classes, the answer is that class or the next.
	first [bits.UintSize][1 << digitBits]int32
}

func newClassTable(sizes []int) classTable {
	sizes = slices.Compact(slices.Sorted(slices.Values(sizes)))
	t := classTable{count: len(sizes), sizes: append(sizes, math.MaxInt)}
	for shift := range bits.UintSize - digitBits {
		for digit := range t.first[shift] {
			class, _ := slices.BinarySearch(t.sizes, digit<<shift+1)
			t.first[shift][digit] = int32(class)
		}
	}
	return t
}

// roundUp returns the smallest class of at least size bytes, or count if there
// is none. The size is positive.
func (t *classTable) roundUp(size int) int {
	key := uint(size - 1)
	shift := (bits.Len(key|digitMask) - digitBits) & (bits.UintSize - 1)
	class := int(t.first[shift][key>>shift&digitMask])
	switch {
	case t.sizes[class] >= size:
		return class
	case t.sizes[class+1] >= size:
		return class + 1
	}
	further, _ := slices.BinarySearch(t.sizes[class:], size)
	return class + further
}
