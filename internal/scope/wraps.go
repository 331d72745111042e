package scope

import (
	"sync"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

// heldWraps are the Wraps given to Hold. The collector cannot keep their bytes, so
// they cannot be abandoned, and must be released in the end.
//
// After a call has failed, nothing says when its goroutines have finished. But they
// have its context, so a cleanup on the Call releases the Wraps. It must not lead back
// to the Call, which is why they are kept apart from the holdings.
type heldWraps struct {
	cleanup address.Cleanup // guarded by the holdings' lock; zero outside served calls

	mu      sync.Mutex
	handles block.List
}

// heldWraps returns s's Wraps, which it sets up at first need. The caller holds the lock.
func (s *Scope) heldWraps() *heldWraps {
	if s.held.wraps == nil {
		w := new(heldWraps)
		if !s.closable() || s.kind == inUnaryRun {
			w.cleanup = address.AddCleanup(s.call, w.release)
		}
		s.held.wraps = w
	}
	return s.held.wraps
}

// releaseWraps is the usual end of h's Wraps. The caller holds the lock.
func (h *holdings) releaseWraps() {
	if h.wraps != nil {
		h.wraps.cleanup.Stop()
		h.wraps.release()
		h.wraps = nil
	}
}

func (w *heldWraps) add(handles *block.List) {
	w.mu.Lock()
	defer w.mu.Unlock()
	handles.MoveTo(&w.handles)
}

func (w *heldWraps) moveTo(other *heldWraps) {
	w.mu.Lock()
	defer w.mu.Unlock()
	other.add(&w.handles)
}

func (w *heldWraps) weight() int {
	if w == nil {
		return 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.handles.Weight()
}

func (w *heldWraps) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.handles.Release()
}
