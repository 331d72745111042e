package rebuf

import (
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/reclaim"
)

// WithReclaim lets the collector hand back received payloads for reuse, as it does the memory of
// [Recycler.Make], and sets how many bytes those may come to. Peak memory rises by about as much.
// The budget is 0, for off, or at least 16 KiB. A payload may then carry a finalizer of rebuf's, so
// do not set another on it, which would be a fatal error.
//
// Without this option, the budget follows the heap: a fifth of the collector's goal, up to 256 MiB,
// which the process's Recyclers share. It shrinks as the heap nears GOMEMLIMIT.
func WithReclaim(budgetBytes int) Option {
	if _, err := reclaim.NewBytes(budgetBytes, 0); err != nil {
		panic("rebuf: WithReclaim: " + err.Error())
	}
	return func(c *config) { c.ReclaimBudget = &budgetBytes }
}

// Make is make([]byte, n), and as safe: the bytes are recycled only once the
// collector finds nothing pointing into them. It panics if n is negative.
//
// Do not set a finalizer on the result. Package autopool has the other limits.
func (r *Recycler) Make(n int) []byte {
	block.CheckSize(n)
	if r == nil || r.inner().Heap().Off() {
		return make([]byte, n)
	}
	return r.inner().Made().Make(n)
}
