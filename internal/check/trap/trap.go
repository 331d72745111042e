// Package trap protects pages of the Go heap, so that a wrong access to them
// crashes the process, and explains the crash.
//
// A fault can happen on any goroutine. Go can only turn it into a panic on those
// that asked, and a recovery interceptor would swallow that. So the process is
// left to crash, and a second process explains it: the monitor, which is the same
// executable, taken over by this package's init. It sleeps on a pipe that gets
// the crash output, and exits when that closes, which is when the first process
// ends, however it does.
//
// Each trap is first written to the ledger, an unlinked file that both processes
// hold. The monitor reads it only after a crash, so nothing ever waits for it.
package trap

import (
	"errors"
	"os"
	"sync"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/check"
)

// Capacity is how many traps can be set at once. Each can add two mappings to
// the process, and the Go runtime dies if it is refused one; by default Linux
// allows 65,530.
const Capacity = 8192

// A Kind is what a trap forbids.
type Kind uint8

const (
	// Frozen forbids writing.
	Frozen Kind = iota + 1
	// Released forbids any access.
	Released
)

// A Trap is a run of whole pages. It is not safe for concurrent use.
type Trap struct {
	pages []byte
	set   bool
	slot  int // in the ledger, while set
}

var errFull = errors.New("too many pages are protected")

// table is the process's record of its traps.
var table struct {
	sync.Mutex
	ledger *os.File // nil until Start succeeds
	// pages keeps the collector from reusing protected memory, whatever becomes
	// of its Trap.
	pages [Capacity][]byte
	// next goes round, so that an entry outlasts its trap: that may be lifted
	// between a fault and the crash.
	next     int
	sequence uint64
}

// Start starts the monitor, once for the process. It returns
// errors.ErrUnsupported on systems other than Linux and macOS.
func Start() error { return start() }

var start = sync.OnceValue(func() error {
	ledger, err := startMonitor()
	table.Lock()
	defer table.Unlock()
	table.ledger = ledger
	return err
})

// New returns n zero bytes that share no page with anything else, and their
// Trap, which is not set. They are ordinary Go memory while it is not.
func New(n int) ([]byte, *Trap) {
	page := os.Getpagesize()
	size := (max(n, 1) + page - 1) / page * page
	array := make([]byte, size+page)
	skip := int(-address.OfBytes(array) % uintptr(page))
	pages := array[skip : skip+size]
	return pages[:n:n], &Trap{pages: pages}
}

// Set protects the pages until Lift, in place of any earlier Set. The test's name
// and the history are for the report. It fails unless Start has succeeded.
func (t *Trap) Set(kind Kind, test string, history *check.History) error {
	table.Lock()
	defer table.Unlock()
	if !t.set && !t.takeSlot() {
		return errFull
	}
	table.sequence++
	e := entry{Sequence: table.sequence, Start: address.OfBytes(t.pages), Length: uintptr(len(t.pages)), Kind: kind, Test: test, History: *history}
	if err := e.write(table.ledger, t.slot); err != nil {
		return err
	}
	return protect(t.pages, kind)
}

func (t *Trap) takeSlot() bool {
	for range Capacity {
		slot := table.next
		table.next = (slot + 1) % Capacity
		if table.pages[slot] == nil {
			table.pages[slot], t.slot, t.set = t.pages, slot, true
			return true
		}
	}
	return false
}

// Lift makes the pages ordinary memory again. It is needed after a failed Set
// too. If it fails, they stay protected, and are never collected.
func (t *Trap) Lift() error {
	if !t.set {
		return nil
	}
	if err := unprotect(t.pages); err != nil {
		return err
	}
	table.Lock()
	defer table.Unlock()
	table.pages[t.slot], t.set = nil, false
	return nil
}
