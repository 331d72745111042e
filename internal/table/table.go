// Package table decodes and encodes generated protobuf structs directly, by way of a table
// of where each field is. With package address, it has all of rebuf's use of unsafe.
//
// A table is made from the type's descriptor and reflect's offsets, and each entry is
// checked by having the library set that field in a scratch message. A type that fails a
// check has no table.
//
// The tables never judge input. On anything invalid or out of the ordinary they give up,
// and the caller has the library start again, so every error is the library's own. They
// leave groups and extensions to the library when decoding, and messages that have
// extensions or lazy fields when encoding.
//
// Decoding takes its memory from an [Arena]. Encoding needs none of the message's, and
// only reads it.
package table

import (
	"reflect"
	"sync"
	"unsafe"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"
)

// A kind is how one value is encoded, and what Go type holds it.
type kind uint8

const (
	boolKind  kind = iota
	int32Kind      // enums too
	uint32Kind
	sint32Kind
	int64Kind // uint64 too
	sint64Kind
	fixed32Kind // sfixed32 and float too
	fixed64Kind // sfixed64 and double too
	stringKind
	utf8Kind // a string that must be valid
	bytesKind
	messageKind
	groupKind
	packedKind // a list of the field's element kind
	mapKind
	oneofKind // whichever of the field's members is set
)

func (k kind) isNumber() bool { return k <= fixed64Kind }

// A place is where a struct keeps a field's value.
type place uint8

const (
	inStruct      place = iota
	behindPointer       // an optional number or string
	inWrapper           // a member of a oneof
	inList
	inListBehindPointer // the opaque API's lists of messages
)

// An unsetTest is how the encoder sees that a field is to be left out.
type unsetTest uint8

const (
	wordIsZero unsetTest = iota // a pointer, or a length
	is32BitZero
	is64BitZero
	isFalse
	bitIsClear
)

type field struct {
	kind    kind
	element kind // of a packed list
	place   place
	// explicit means that a zero value is sent too, and that empty bytes are not nil.
	explicit bool
	required bool
	test     unsetTest
	// presenceBit, unless it is 0, is the opaque API's mark that the field is set.
	presenceBit uint32
	// slab holds the value, wrapper or elements, and headerSlab the header of a list behind
	// a pointer. They are set in the copies that decoding uses.
	slab, headerSlab int32

	offset         uintptr
	testOffset     uintptr // of the word that the test looks at, within the field
	presenceOffset uintptr
	size           uintptr // of one Go value
	tag            uint64
	message        *Table         // of a message, a group, or a map's entry
	wrapper        unsafe.Pointer // the interface's type word, for a member of a oneof

	members []field // of a oneof
	maps    mapAccess
	// stored is the type that the field's slab holds, and goType that of the struct's field.
	stored, goType reflect.Type
}

// A Table describes one generated struct, or the entries of one map. It is constant, but
// for what prepare adds before any decoding.
type Table struct {
	// fields are in the order in which they are encoded.
	fields []field
	goType reflect.Type // the struct; nil for a map's entry
	size   uintptr

	unknownOffset    uintptr
	extensionsOffset uintptr // 0 if there is no extension range
	extensionsType   reflect.Type
	// unsupported means that only the library can handle the type. The rest is then unset.
	unsupported bool
	hasRequired bool
	// needsLibrary means that a field which has no entry may be a group or an extension.
	needsLibrary bool

	decoding
}

// These mirror the runtime's layout of slices and interfaces. A pointer in them is always
// stored as a pointer, so that the collector's write barrier sees it.
type (
	sliceHeader struct {
		data     unsafe.Pointer
		len, cap int
	}
	interfaceHeader struct{ typeWord, data unsafe.Pointer }
)

// tables has the Table of each pointer type, for the life of the process.
var tables struct {
	mu     sync.Mutex // guards byType, and is held while any Table changes
	byType map[reflect.Type]*Table
}

// For returns the Table of m's type, or nil if it has none.
func For(m proto.Message) *Table {
	tables.mu.Lock()
	defer tables.mu.Unlock()
	if t := compile(reflect.TypeOf(m)); !t.unsupported {
		return t
	}
	return nil
}

var (
	stateType      = reflect.TypeFor[emptypb.Empty]().Field(0).Type
	reflectionType = reflect.TypeOf(new(emptypb.Empty).ProtoReflect())
)

// NewGenerated returns an empty message of type t if protoc-gen-go generated that, and nil
// for anything else, wrappers included.
func NewGenerated(t reflect.Type) protoreflect.Message {
	if t.Kind() != reflect.Pointer || t.Elem().Kind() != reflect.Struct ||
		t.Elem().NumField() == 0 || t.Elem().Field(0).Type != stateType {
		return nil
	}
	m, ok := reflect.New(t.Elem()).Interface().(proto.Message)
	if !ok || reflect.TypeOf(m.ProtoReflect()) != reflectionType {
		return nil
	}
	return m.ProtoReflect()
}

// addressOf returns what m, which is a pointer, points to.
func addressOf(m proto.Message) unsafe.Pointer { return (*interfaceHeader)(unsafe.Pointer(&m)).data }

// messageAt returns the struct at p as a message.
func (t *Table) messageAt(p unsafe.Pointer) proto.Message {
	return reflect.NewAt(t.goType, p).Interface().(proto.Message)
}
