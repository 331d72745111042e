package rebuf

import (
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/reclaim"
)

// WithReclaim sets how many bytes the collector may hand back for reuse, by
// [Recycler.Make] and by payloads received outside scopes. Peak memory rises by
// about as much. The budget is 0, for off, or at least 16 KiB.
//
// By default it follows the heap: a fifth of the collector's goal, up to 256 MiB,
// which the process's Recyclers share. It shrinks as the heap nears GOMEMLIMIT.
func WithReclaim(budgetBytes int) Option {
	newReclaim := func() *reclaim.Bytes {
		arrays, err := reclaim.NewBytes(budgetBytes, 0)
		if err != nil {
			panic("rebuf: WithReclaim: " + err.Error())
		}
		return arrays
	}
	newReclaim()
	return func(c *config) { c.NewReclaim = newReclaim }
}

func defaultReclaim() *reclaim.Bytes {
	arrays, _ := reclaim.NewShared(256<<20, 0.2) // valid constants
	return arrays
}

// Make is make([]byte, n), and as safe: the bytes are recycled only once the
// collector finds nothing pointing into them. It panics if n is negative.
//
// Do not set a finalizer on the result, or on a received payload, which is the
// same kind of memory. Package autopool has the other limits.
func (r *Recycler) Make(n int) []byte {
	block.CheckSize(n)
	if r == nil || r.heap.Off() {
		return make([]byte, n)
	}
	return r.heap.Reclaim().Make(n)
}
