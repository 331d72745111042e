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
// There is one decoder, with three sources of memory. Exact objects are allocations of their
// own, as under the library. In bulk, small parts share chunks that the collector owns, and
// package guard bounds what that can pin. An [Arena] is recycled when its messages expire.
// Encoding only reads a message.
package table

import (
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/guard"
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

// A field starts with what the encoder reads of most, so that that takes one cache line.
type field struct {
	// The field is unset if the eight bytes at testOffset have no bit of testMask.
	testMask   uint64
	testOffset uint32
	action     action
	kind       kind
	place      place
	// direct means that storing a value at offset is all that it takes to set the field.
	direct  bool
	offset  uintptr
	tag     uint64
	message *Type          // of a message, a group, or a map's entry
	wrapper unsafe.Pointer // the interface's type word, for a member of a oneof
	members []field        // of a oneof

	size uintptr // of one Go value
	// shape is that of stored, messageShape that of a message's struct, and headerShape that of the
	// header of a list behind a pointer. Index sets them.
	shape, messageShape, headerShape *shape
	// presenceBit, unless it is 0, is the opaque API's mark that the field is set.
	presenceBit    uint32
	presenceOffset uintptr

	element   kind   // of a packed list
	mapValues layout // as describeMap says
	// explicit means that a zero value is sent too, and that empty bytes are not nil.
	explicit bool
	required bool
	// stored is the type of the wrapper, the optional value, the list's elements or the map.
	stored reflect.Type
}

// isList reports whether f is a list, packed or not.
func (f *field) isList() bool {
	return f.place == inList || f.place == inListBehindPointer || f.kind == packedKind
}

// A Type is the table of one generated struct, or of the entries of one map. It lasts as long as the
// program, and is safe for concurrent use.
type Type struct {
	// fields are in the reverse of the order of their encoding. Those of an entry are its key and its value.
	fields []field
	// byTag has the fields whose tags are below maxListedTag, and farTags has the others. Most types are
	// only ever encoded, so index adds these, with shape and flat, at first need.
	byTag   []*field
	farTags map[uint64]*field
	shape   *shape // of the struct itself
	flat    bool   // as IsFlat says

	// unsupported means that only the library can handle the type. It then has no fields.
	unsupported bool
	hasRequired bool
	// plain means that the type is supported, and has no required field or extension range.
	plain bool
	// needsLibrary means that a field which has no entry may be a group or an extension.
	needsLibrary     bool
	unknownOffset    uintptr
	extensionsOffset uintptr // 0 if there is no extension range
	extensionsType   reflect.Type

	goType     reflect.Type // the struct; nil for a map's entry
	size       uintptr
	nilMessage proto.Message // a nil pointer to the struct
	inner      []*Type       // of the messages and entries that its fields hold; some may be nil
	// url is as in an Any. It is empty if protoc-gen-go did not make the struct, and so is foreign.
	url string

	// The rest is for messages that are decoded or encoded whole, and not as part of another.
	prepareOnce sync.Once
	decodes     bool // set by prepareOnce
	decoders    sync.Pool
	source      guard.Source
	// scratchSize is about how much scratch space its last large encoding took.
	scratchSize atomic.Int64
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

var (
	// tables has the Type of each pointer type, for the life of the process.
	tables = make(map[reflect.Type]*Type)
	// tablesLock guards tables, and is held while any Type changes.
	tablesLock sync.Mutex
)

// addressOf returns what m, which is a pointer, points to.
func addressOf(m proto.Message) unsafe.Pointer { return (*interfaceHeader)(unsafe.Pointer(&m)).data }

// messageAt returns the struct at p as a message.
func (t *Type) messageAt(p unsafe.Pointer) proto.Message {
	m := t.nilMessage
	(*interfaceHeader)(unsafe.Pointer(&m)).data = p
	return m
}
