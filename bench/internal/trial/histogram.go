package trial

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Each doubling has 1<<precisionBits buckets, so a quantile is within 1%.
const precisionBits = 6

// A histogram counts durations in fixed memory, from any goroutine.
type histogram struct {
	buckets [(64 - precisionBits) << precisionBits]atomic.Int64
}

func (h *histogram) add(d time.Duration) {
	nanos := uint64(max(d, 0))
	shift := max(bits.Len64(nanos)-precisionBits-1, 0)
	h.buckets[shift<<precisionBits+int(nanos>>shift)].Add(1)
}

func bucketMiddle(bucket int) time.Duration {
	shift := max(bucket>>precisionBits-1, 0)
	return time.Duration(bucket-shift<<precisionBits)<<shift + time.Duration(1)<<shift/2
}

func (h *histogram) count() (n int64) {
	for i := range h.buckets {
		n += h.buckets[i].Load()
	}
	return n
}

// quantile returns the duration that a share q of those counted do not exceed.
func (h *histogram) quantile(q float64) time.Duration {
	remaining := int64(math.Ceil(q * float64(h.count())))
	for i := range h.buckets {
		if remaining -= h.buckets[i].Load(); remaining <= 0 {
			return bucketMiddle(i)
		}
	}
	return 0
}
