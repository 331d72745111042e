package reclaim

import "reflect"

// minSize is the smallest slice that is recycled, and the first class. A finalizer
// and a weak pointer cost as much as allocating 4 to 8 KiB.
const minSize = 16 << 10

// classMakers has four classes for each doubling, and from 64 KiB a fifth that
// fits a power of two with a message's framing.
//
// They are array types because runtime.SetFinalizer's contract covers new, but
// neither make nor reflect.New. The allocator aligns each to at least 64 bytes.
var classMakers = [...]func(*ledger) class{
	newClass[[16 << 10]byte], newClass[[20 << 10]byte], newClass[[24 << 10]byte], newClass[[28 << 10]byte],
	newClass[[32 << 10]byte], newClass[[40 << 10]byte], newClass[[48 << 10]byte], newClass[[56 << 10]byte],
	newClass[[64 << 10]byte], newClass[[72 << 10]byte], newClass[[80 << 10]byte], newClass[[96 << 10]byte], newClass[[112 << 10]byte],
	newClass[[128 << 10]byte], newClass[[136 << 10]byte], newClass[[160 << 10]byte], newClass[[192 << 10]byte], newClass[[224 << 10]byte],
	newClass[[256 << 10]byte], newClass[[264 << 10]byte], newClass[[320 << 10]byte], newClass[[384 << 10]byte], newClass[[448 << 10]byte],
	newClass[[512 << 10]byte], newClass[[520 << 10]byte], newClass[[640 << 10]byte], newClass[[768 << 10]byte], newClass[[896 << 10]byte],
	newClass[[1024 << 10]byte], newClass[[1032 << 10]byte], newClass[[1280 << 10]byte], newClass[[1536 << 10]byte], newClass[[1792 << 10]byte],
	newClass[[2048 << 10]byte], newClass[[2056 << 10]byte], newClass[[2560 << 10]byte], newClass[[3072 << 10]byte], newClass[[3584 << 10]byte],
	newClass[[4096 << 10]byte], newClass[[4104 << 10]byte], newClass[[5120 << 10]byte], newClass[[6144 << 10]byte], newClass[[7168 << 10]byte],
	newClass[[8192 << 10]byte], newClass[[8200 << 10]byte], newClass[[10240 << 10]byte], newClass[[12288 << 10]byte], newClass[[14336 << 10]byte],
	newClass[[16384 << 10]byte], newClass[[16392 << 10]byte], newClass[[20480 << 10]byte], newClass[[24576 << 10]byte], newClass[[28672 << 10]byte],
	newClass[[32768 << 10]byte], newClass[[32776 << 10]byte], newClass[[40960 << 10]byte], newClass[[49152 << 10]byte], newClass[[57344 << 10]byte],
	newClass[[65536 << 10]byte], newClass[[65544 << 10]byte],
}

// A class is a bin of byte arrays, with their type hidden.
type class struct {
	size int
	// These return a whole array, as the bin's methods do.
	allocate, reuse func() []byte
}

// newClass returns the class for A, which is an array of bytes.
func newClass[A any](l *ledger) class {
	b := newBin[A](l, reflect.TypeFor[A]().Len())
	// No type constraint can express array[:] for arrays of any length.
	sliceOf := func(array *A) []byte {
		if array == nil {
			return nil
		}
		return reflect.ValueOf(array).Elem().Bytes()
	}
	return class{b.size, func() []byte { return sliceOf(b.allocate()) }, func() []byte { return sliceOf(b.reuse()) }}
}
