package trap

import (
	"encoding/json"
	"io"
	"reflect"

	"github.com/rebuf/rebuf/internal/check"
)

// An entry describes one trap. The ledger holds it as JSON, at the start of a slot.
type entry struct {
	Sequence      uint64 // of the entries for an address, the highest is current
	Start, Length uintptr
	Kind          Kind
	Test          string
	History       check.History
	// Landmark is an address in the code, since the monitor's copy of the executable may be loaded at another.
	Landmark uintptr
}

// A slot has room for three stacks, and two names of maxName bytes that are all escaped.
const slotSize, maxName = 8 << 10, 255

var landmark = reflect.ValueOf(check.Here).Pointer()

func (e entry) write(ledger io.WriterAt, slot int) error {
	e.Test, e.History.Method = e.Test[:min(len(e.Test), maxName)], e.History.Method[:min(len(e.History.Method), maxName)]
	e.Landmark = landmark
	return json.NewEncoder(io.NewOffsetWriter(ledger, int64(slot)*slotSize)).Encode(e)
}

// find returns the latest entry that covers an address, or one whose Sequence is 0.
func find(ledger io.ReaderAt, addr uintptr) (latest entry) {
	for slot := range int64(Capacity) {
		var e entry
		err := json.NewDecoder(io.NewSectionReader(ledger, slot*slotSize, slotSize)).Decode(&e)
		if err == nil && addr-e.Start < e.Length && e.Sequence > latest.Sequence {
			latest = e
		}
	}
	for _, stack := range []*check.Stack{&latest.History.Allocated, &latest.History.Frozen, &latest.History.Released} {
		for i := 0; i < len(stack) && stack[i] != 0; i++ {
			stack[i] += landmark - latest.Landmark
		}
	}
	return latest
}
