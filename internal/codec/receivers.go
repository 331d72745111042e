package codec

import (
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

const (
	receiverBits = 8
	// delivered marks a seat whose message has a loan. Messages are aligned, so
	// the bit is free.
	delivered = 1
)

// receivers holds, by address, the messages that scopes are waiting to receive.
type receivers [1 << receiverBits]receiverBucket

// A receiverBucket has a seat for one message, and a map for any more. A message
// in the seat that turns out to hold no payload takes no lock.
type receiverBucket struct {
	seat atomic.Uintptr

	mu     sync.Mutex // guards the rest, and the seat's delivered bit
	loan   block.List // the seat's
	others map[uintptr]block.List
	_      [24]byte // fills the cache line
}

func (r *receivers) bucket(key uintptr) *receiverBucket {
	return &r[address.Spread(key, receiverBits)]
}

// A Receipt is a message's place among the receivers. The zero Receipt is none.
type Receipt struct {
	bucket *receiverBucket
	key    uintptr
	seated bool
}

// Expect has v's payloads decoded into recycled memory until the Receipt's Collect,
// which the caller must call once, with v still alive. It reports false, and does
// nothing, if v can hold none.
func (e *Engine) Expect(v any) (Receipt, bool) {
	if p := e.plans.of(v); p.foreign || len(p.fields) == 0 {
		return Receipt{}, false
	}
	key := address.OfObject(v)
	b := e.loans.receivers.bucket(key)
	if key != 0 && b.seat.CompareAndSwap(0, key) {
		return Receipt{b, key, true}, true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.others == nil {
		b.others = make(map[uintptr]block.List)
	}
	b.others[key] = block.List{}
	return Receipt{b, key, false}, true
}

// Collect returns the memory lent to the message. The caller owns it.
func (r Receipt) Collect() (loan block.List) {
	b := r.bucket
	if r.seated && b.seat.CompareAndSwap(r.key, 0) {
		return loan
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.seated {
		loan, b.loan = b.loan, block.List{}
		b.seat.Store(0)
	} else {
		loan = b.others[r.key]
		delete(b.others, r.key)
	}
	return loan
}

func (r *receivers) expects(key uintptr) bool {
	b := r.bucket(key)
	if b.seat.Load()&^delivered == key {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	_, ok := b.others[key]
	return ok
}

// deliver moves loan to its receiver, unless that has stopped waiting.
func (r *receivers) deliver(key uintptr, loan *block.List) {
	b := r.bucket(key)
	b.mu.Lock()
	defer b.mu.Unlock()
	// A message that is expected twice, by nested calls, goes to the inner one.
	if held, ok := b.others[key]; ok {
		loan.MoveTo(&held)
		b.others[key] = held
	} else if b.seat.CompareAndSwap(key, key|delivered) || b.seat.Load() == key|delivered {
		loan.MoveTo(&b.loan)
	}
}
