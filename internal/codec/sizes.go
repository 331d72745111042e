package codec

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/survey"
)

// sizes says how large each message that has just been decoded, or encoded, was. Like marks,
// it may miscount one message. A handoff would not, but its weak pointers are too slow for
// every message.
type sizes [1 << markBits]struct {
	message atomic.Uintptr
	packed  atomic.Uint64 // gRPC's lengths have 32 bits
}

func (s *sizes) put(message any, size survey.Size) {
	key := address.OfObject(message)
	slot := &s[address.Spread(key, markBits)]
	slot.packed.Store(uint64(size.Bytes)<<32 | uint64(size.PayloadBytes))
	slot.message.Store(key)
}

func (s *sizes) take(message any) (_ survey.Size, found bool) {
	key := address.OfObject(message)
	slot := &s[address.Spread(key, markBits)]
	packed := slot.packed.Load()
	found = key != 0 && slot.message.CompareAndSwap(key, 0)
	return survey.Size{Bytes: int(packed >> 32), PayloadBytes: int(uint32(packed))}, found
}
