package block

import (
	"math/bits"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
)

const (
	// AlignedFrom is the size from which payloads start at a multiple of alignment. The
	// Go allocator sees to that, but a shared pool may hold parts of arrays.
	AlignedFrom = 16 << 10
	alignment   = 64
)

// returns records, by size, how payloads have been coming back to the pool.
//
// Many never do: a stream's last message, a failed call's request. If those came from
// the pool, they would drain it, and make more garbage than unscoped ones, which have
// their exact size. So a payload gets only what the returned ones have paid for.
type returns [4 * bits.UintSize]allowances

type allowances struct {
	// gets is how many buffers payloads have put in the pool, and not taken again.
	gets atomic.Int32
	// roundUps is how many new buffers may be rounded up, to be of use in the pool.
	roundUps atomic.Int32
}

// roundUpsPerReturn is what one return pays for, as rounding adds at most a quarter.
const roundUpsPerReturn = 4

// of divides each doubling in four, as the pool's default classes do. It also returns
// the largest size that shares the result.
func (r *returns) of(size int) (_ *allowances, roundedUp int) {
	key := uint(max(size, 8) - 1)
	shift := bits.Len(key) - 3
	leading := int(key >> shift) // from 4 to 7
	return &r[4*shift+leading], max((leading+1)<<shift, size)
}

func (r *returns) note(size int) {
	a, _ := r.of(size)
	a.gets.Add(1)
	if a.roundUps.Load() < roundUpsPerReturn {
		a.roundUps.Store(roundUpsPerReturn)
	}
}

// Payload returns a handle to n bytes for a received payload. The caller must
// overwrite them in full.
func (h *Heap) Payload(n int) Handle {
	if handle, ok := h.allocateOutsidePool(n); ok {
		return handle
	}
	return h.pooledHandle(h.payloadBuffer(n), true)
}

func (h *Heap) payloadBuffer(n int) *[]byte {
	allowed, roundedUp := h.returns.of(n)
	if addIfPositive(&allowed.gets, -1) {
		buf := h.Pool.GetDirty(n)
		if n < AlignedFrom || address.OfBytes(*buf)%alignment == 0 {
			return buf
		}
	}
	// This is the memory that an unscoped payload gets. If it is released, it joins the pool.
	array, _ := h.Reclaim.Array(n)
	switch {
	case array != nil:
	case addIfPositive(&allowed.roundUps, -1):
		array = make([]byte, n, roundedUp)
	default:
		array = make([]byte, n)
	}
	return &array
}
