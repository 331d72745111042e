package rebufflight

import (
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/rebuf/rebuf"
)

// A bodyLoan poses as the allocator of one body. Each buffer of a batch is a counted slice
// of that body, so Arrow calls Free when the last of them has been released.
type bodyLoan struct {
	loan  rebuf.Loan
	ended atomic.Bool
}

// end releases the Loan, unless l is nil or has ended already.
func (l *bodyLoan) end() {
	if l != nil && l.ended.CompareAndSwap(false, true) {
		l.loan.Release()
	}
}

// Free implements memory.Allocator.
func (l *bodyLoan) Free([]byte) { l.end() }

// Allocate implements memory.Allocator. Arrow never resizes a body, so it has no use for this.
func (l *bodyLoan) Allocate(size int) []byte { return memory.NewGoAllocator().Allocate(size) }

// Reallocate implements memory.Allocator, and is as unused as Allocate.
func (l *bodyLoan) Reallocate(size int, old []byte) []byte {
	data := l.Allocate(size)
	copy(data, old)
	return data
}
