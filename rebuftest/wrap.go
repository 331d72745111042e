package rebuftest

import (
	"sync"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/check"
)

// A wrapWatch follows the program's own memory, which shares its pages and so can
// only be checksummed. It may be unmapped once the block is lost, so it is read
// only inside the block's calls.
type wrapWatch struct {
	checker *checker
	data    []byte
	sum     uint64

	mu      sync.Mutex // guards the rest
	handles int
	history check.History
	changed bool
}

func newWrapWatch(c *checker, data []byte) *wrapWatch {
	return &wrapWatch{checker: c, data: data, sum: check.Sum(data), history: check.History{Size: len(data)}}
}

func (w *wrapWatch) Claim() block.Claim {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handles++
	return newClaim(w.checker, "Buffer")
}

func (w *wrapWatch) Freeze() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history.Frozen = check.Here()
}

// Release verifies at the last handle, since End may never come.
func (w *wrapWatch) Release(method string, _ bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history.NoteRelease(method)
	if w.handles--; w.handles == 0 {
		w.verify()
	}
}

func (w *wrapWatch) End(bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checker.coverage.noteEnd(w.history.Method, true) // a Wrap cannot be abandoned
	w.verify()
}

func (w *wrapWatch) verify() {
	if !w.changed && check.Sum(w.data) != w.sum {
		w.changed = true
		w.checker.fail(w.history.WriteAfterFreeze() + " by Wrap" + w.history.Sections())
	}
}
