package table

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// This file has what lets the encoder scan many fields quickly.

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

var directActions = map[kind]action{
	messageKind: writeMessage, stringKind: writeString, utf8Kind: writeString,
	bytesKind: writeBytes, int32Kind: writeInt32, int64Kind: writeInt64, fixed64Kind: writeFixed64,
}

var actions = map[place]map[kind]action{
	inStruct:      directActions,
	inWrapper:     directActions, // once the wrapper has been found
	behindPointer: {stringKind: writeOptionalString, utf8Kind: writeOptionalString, int32Kind: writeOptionalInt32},
	inList:        {messageKind: writeMessages},
}

// setTest finds where to look to see that f is set, and at which bits, in a struct of the given size.
func (f *field) setTest(structSize uintptr) {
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
	start := min(at&^(word-1), structSize-8)
	var window [8]byte
	check(copy(window[at-start:], bits) == len(bits))
	f.testOffset, f.testMask = uint32(start), binary.NativeEndian.Uint64(window[:])
}

// isUnset reports whether f is left out of the struct at base.
func (f *field) isUnset(base unsafe.Pointer) bool {
	return *(*uint64)(unsafe.Add(base, f.testOffset))&f.testMask == 0
}

// member returns the member of a oneof that is set and its address, or nil for both.
func (f *field) member(oneof interfaceHeader) (*field, unsafe.Pointer) {
	for i := range f.members {
		if f.members[i].wrapper == oneof.typeWord {
			return &f.members[i], oneof.data
		}
	}
	return nil, nil
}
