package autopool

import (
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/rebuf/rebuf/internal/reclaim"
)

// minObjectCost is the least that an object costs the budget: about the size of
// the runtime's records of its finalizer and weak pointer.
const minObjectCost = 128

// Objects is a pool of values of type T, each recycled once nothing points into
// it. It is safe for concurrent use, and needs no closing. A nil or zero Objects
// is new(T).
//
// Recycling an object costs about as much as allocating 8 KiB. So it pays for a
// large T, or with [NewObjectsAssumingNoEscape] for one that holds large slices.
// An object in a cycle with others is freed, but never reused. For values that end
// with a gRPC call, such as its response, use rebuf.NewIn.
type Objects[T any] struct {
	pool  *reclaim.Bin[T] // nil if recycling is off
	reset func(*T)
}

// NewObjects returns a pool that zeroes each object before reuse, which is safe
// for any T, generated messages included: whatever the object pointed to is left
// to those who still use it.
//
// An armed object keeps all that it points to alive for one more collection, and
// the pool cannot see how much that is. So the caller says, in referencedBytes,
// what an object typically points to when it is dropped, and each costs the
// budget that plus its own size. Too low a figure lets the heap grow by more than
// budgetBytes. A budget of 0 turns recycling off; any other must have room for
// one object.
func NewObjects[T any](budgetBytes, referencedBytes int) (*Objects[T], error) {
	return NewObjectsAssumingNoEscape(budgetBytes, referencedBytes, func(object *T) {
		reflect.ValueOf(object).Elem().SetZero() // needs no temporary, however large T is
	})
}

// NewObjectsAssumingNoEscape is [NewObjects] with reset in place of zeroing, so
// that an object can keep its slices for its next owner. Get calls reset, on its
// caller's goroutine, for each object that it reuses.
//
// The collector proves only that nothing points to the object. The caller vouches
// for the rest: that no slice, map or pointer which reset keeps has escaped, that
// is, can still be reached other than through the object. One that has will be
// overwritten while in use. Where that is in doubt, use NewObjects and take the
// slices from a [Bytes]. The next owner sees whatever reset leaves, spare
// capacity included.
func NewObjectsAssumingNoEscape[T any](budgetBytes, referencedBytes int, reset func(*T)) (*Objects[T], error) {
	if reset == nil {
		return nil, errors.New("autopool: reset is nil; NewObjects returns a pool that zeroes")
	}
	size := int(reflect.TypeFor[T]().Size())
	if referencedBytes < 0 || referencedBytes > math.MaxInt-size {
		return nil, fmt.Errorf("autopool: referenced size %d is out of range", referencedBytes)
	}
	pool, err := reclaim.NewBin[T](budgetBytes, max(size+referencedBytes, minObjectCost))
	if err != nil {
		return nil, err
	}
	if budgetBytes == 0 {
		pool = nil
	}
	return &Objects[T]{pool: pool, reset: reset}, nil
}

// Get returns an object that is new, zeroed or reset. It is the caller's for as
// long as anything points into it.
func (p *Objects[T]) Get() *T {
	if p == nil || p.pool == nil {
		return new(T)
	}
	return p.pool.Get(p.reset)
}

// Stats returns a consistent snapshot.
func (p *Objects[T]) Stats() Stats {
	if p == nil || p.pool == nil {
		return Stats{}
	}
	return Stats(p.pool.Stats())
}
