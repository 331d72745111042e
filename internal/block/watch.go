package block

// A Watcher checks how a program uses the memory that it borrows. Its methods,
// and those of what it returns, are called from any goroutine, perhaps under
// gRPC's locks or a scope's: they must not wait for the program or call into it.
type Watcher interface {
	// Allocate may take an allocation over, by returning n zero bytes of its own
	// and their Watch. They never enter the pool. It declines with a nil Watch.
	Allocate(n int) ([]byte, Watch)
}

// A FullWatcher checks everything, whatever it costs. It is also offered small
// allocations that a scope would have left to make, and which enter the pool if
// it declines them.
type FullWatcher interface {
	Watcher
	// Wrap returns a Watch over the program's own memory, or nil.
	Wrap(data []byte) Watch
	// Scope notes a scope that the program must close. It returns the function to
	// call at each Close, or nil.
	Scope() (closed func())
	// Loan notes a Loan that the program must release. It may return nil.
	Loan() Claim
}

// A Watch follows one block. If the block is lost to the collector, as a stream's
// last message or a dead connection's queue is, End is never called.
type Watch interface {
	// Claim notes a new handle. It may return nil.
	Claim() Claim
	// Freeze notes that nothing may write to the bytes again.
	Freeze()
	// Release notes, on the goroutine that does it, that a handle is going. The
	// method is that of the call that borrowed it, or "" if there is none. If
	// callEnded, that is a served call, and its handler's variables are gone.
	Release(method string, callEnded bool)
	// End notes that the last reference, gRPC's included, has gone. Unless they
	// were abandoned, nothing may use the bytes again.
	End(abandoned bool)
}

// An annexer is a Watch that can also look after memory beside its block's.
type annexer interface{ Annex(intact func() bool) }

// Annex tells h's Watch, if it wants to know, of other memory that expires with h's. Intact
// reports false if that has been written to since.
func (h Handle) Annex(intact func() bool) {
	if watch, ok := h.slot.block.watch.(annexer); ok {
		watch.Annex(intact)
	}
}

// A Claim follows one handle, or one Loan.
type Claim interface {
	// Close notes that the handle was released, or taken over by a scope.
	Close()
	// Stale notes the use of the closed handle by the named method. It
	// returns what to add to the message of the panic that follows.
	Stale(method string) string
}
