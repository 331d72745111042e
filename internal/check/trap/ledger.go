package trap

import (
	"bufio"
	"encoding/binary"
	"io"
	"reflect"

	"github.com/rebuf/rebuf/internal/check"
)

// An entry describes one trap.
type entry struct {
	sequence      uint64 // of the entries for an address, the highest is current
	start, length uintptr
	kind          Kind
	test          string
	history       check.History
}

// A record is an entry as the ledger holds it, one in each slot.
type record struct {
	Sequence, Start, Length, Size uint64
	Kind                          Kind
	Test, Method                  name
	Allocated, Frozen, Released   offsets
}

var recordSize = int64(binary.Size(record{}))

// A name is a string, cut short if need be.
type name struct {
	Length uint8
	Bytes  [255]byte
}

func nameOf(s string) (n name) {
	n.Length = uint8(copy(n.Bytes[:], s))
	return n
}

func (n *name) String() string { return string(n.Bytes[:n.Length]) }

// offsets is a stack measured from a landmark in the code, since the monitor's
// copy of the executable may be loaded at another address.
type offsets [len(check.Stack{})]uint64

var landmark = reflect.ValueOf(check.Here).Pointer()

func offsetsOf(stack *check.Stack) (o offsets) {
	for i, pc := range stack {
		if pc != 0 {
			o[i] = uint64(pc - landmark)
		}
	}
	return o
}

func (o *offsets) stack() (stack check.Stack) {
	for i, offset := range o {
		if offset != 0 {
			stack[i] = uintptr(offset) + landmark
		}
	}
	return stack
}

func (e *entry) write(ledger io.WriterAt, slot int) error {
	h := &e.history
	return binary.Write(io.NewOffsetWriter(ledger, int64(slot)*recordSize), binary.LittleEndian, &record{
		Sequence: e.sequence, Start: uint64(e.start), Length: uint64(e.length), Size: uint64(h.Size),
		Kind: e.kind, Test: nameOf(e.test), Method: nameOf(h.Method),
		Allocated: offsetsOf(&h.Allocated), Frozen: offsetsOf(&h.Frozen), Released: offsetsOf(&h.Released),
	})
}

// find returns the latest entry that covers an address, or nil.
func find(ledger io.ReaderAt, addr uint64) *entry {
	var r, latest record
	records := bufio.NewReader(io.NewSectionReader(ledger, 0, Capacity*recordSize))
	for binary.Read(records, binary.LittleEndian, &r) == nil {
		if addr-r.Start < r.Length && r.Sequence > latest.Sequence {
			latest = r
		}
	}
	if latest.Sequence == 0 {
		return nil
	}
	return &entry{
		sequence: latest.Sequence, start: uintptr(latest.Start), length: uintptr(latest.Length),
		kind: latest.Kind, test: latest.Test.String(),
		history: check.History{
			Size: int(latest.Size), Method: latest.Method.String(),
			Allocated: latest.Allocated.stack(), Frozen: latest.Frozen.stack(), Released: latest.Released.stack(),
		},
	}
}
