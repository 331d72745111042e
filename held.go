package rebuf

import (
	"runtime"
	"sync"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
)

// heldWraps are the Wraps given to Hold. Unlike pooled memory they must be
// released in the end, even if the scope never recycles, so a cleanup holds them
// too. It must not lead back to the call, which is why they are kept apart.
type heldWraps struct {
	backstop runtime.Cleanup // guarded by the Scope's lock

	mu      sync.Mutex
	handles block.List
}

// canHoldWraps sets s.wraps up if it can. The caller holds the lock.
func (s *Scope) canHoldWraps() bool {
	if s.wraps == nil {
		wraps := new(heldWraps)
		call := s.served
		if s.nesting == inUnaryHandler {
			call = s.handler().served
		}
		if call != nil {
			// gRPC encodes the response even of a cancelled call, and only its
			// stream is sure to be reachable until it has.
			stream := address.Object(transportStream(call))
			if stream == nil {
				return false
			}
			wraps.backstop = runtime.AddCleanup(stream, (*heldWraps).release, wraps)
		}
		s.wraps = wraps
	}
	return true
}

func (w *heldWraps) adopt(handles *block.List) {
	w.mu.Lock()
	defer w.mu.Unlock()
	handles.MoveTo(&w.handles)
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
