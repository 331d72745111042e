package table

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// A step is what the encoder needs of one field, in few enough bytes to scan many quickly.
type step struct {
	// The field is unset if the eight bytes at testOffset have no bit of testMask.
	testMask           uint64
	testOffset, offset uint32
	action             action
	tag                uint64
	message            *Table
	field              *field
	members            *[]step        // of a oneof
	wrapper            unsafe.Pointer // of a member, as in its field
}

// An action is a combination of kind and place that is common enough for code of its own.
type action uint8

const (
	writeOther action = iota
	writeOneof
	writeMessage
	writeMessages
	writeString
	writeOptionalString
	writeBytes
	writeInt32
	writeOptionalInt32
	writeInt64
	writeFixed64
)

var actions = map[place]map[kind]action{
	inStruct: {
		oneofKind: writeOneof, messageKind: writeMessage, stringKind: writeString, utf8Kind: writeString,
		bytesKind: writeBytes, int32Kind: writeInt32, int64Kind: writeInt64, fixed64Kind: writeFixed64,
	},
	behindPointer: {stringKind: writeOptionalString, utf8Kind: writeOptionalString, int32Kind: writeOptionalInt32},
	inList:        {messageKind: writeMessages},
}

// addSteps fills in t.steps from t.fields.
func (t *Table) addSteps() {
	for i := range slices.Backward(t.fields) {
		s := newStep(&t.fields[i])
		s.testOffset, s.testMask = t.testOf(&t.fields[i])
		t.steps = append(t.steps, s)
	}
	t.plain = !t.hasRequired && t.extensionsOffset == 0
}

func newStep(f *field) step {
	place := f.place
	if place == inWrapper { // where the value is, once the wrapper has been found
		place = inStruct
	}
	s := step{offset: uint32(f.offset), action: actions[place][f.kind], tag: f.tag, message: f.message, field: f, wrapper: f.wrapper}
	if f.kind == oneofKind {
		s.members = new([]step)
		for i := range f.members {
			*s.members = append(*s.members, newStep(&f.members[i]))
		}
	}
	return s
}

// testOf returns where to look to see that f is set, and at which bits.
func (t *Table) testOf(f *field) (offset uint32, mask uint64) {
	const word = unsafe.Sizeof(uintptr(0))
	isText := f.kind == stringKind || f.kind == utf8Kind || f.kind == bytesKind
	at, bits := f.offset, slices.Repeat([]byte{0xff}, int(word)) // a pointer
	switch {
	case f.presenceBit != 0:
		at, bits = f.presenceOffset, binary.NativeEndian.AppendUint32(nil, f.presenceBit)
	case f.kind == oneofKind:
		at += unsafe.Offsetof(interfaceHeader{}.data)
	case f.place == inList || f.kind == packedKind || isText && !f.explicit:
		at += unsafe.Offsetof(sliceHeader{}.len) // which is where a string has its length too
	case f.place == inStruct && f.kind.isNumber():
		bits = slices.Repeat([]byte{0xff}, int(f.size)) // all of them, so that a float of -0 is sent
	}
	start := min(at&^(word-1), t.size-8)
	var window [8]byte
	check(copy(window[at-start:], bits) == len(bits))
	return uint32(start), binary.NativeEndian.Uint64(window[:])
}

// isUnset reports whether the field is left out of the struct at base.
func (s *step) isUnset(base unsafe.Pointer) bool {
	return *(*uint64)(unsafe.Add(base, s.testOffset))&s.testMask == 0
}

// member returns the member of a oneof that is set and its address, or nil for both.
func (s *step) member(oneof interfaceHeader) (*step, unsafe.Pointer) {
	members := *s.members
	for i := range members {
		if members[i].wrapper == oneof.typeWord {
			return &members[i], oneof.data
		}
	}
	return nil, nil
}
