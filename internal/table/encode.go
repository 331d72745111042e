package table

import (
	"encoding/binary"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// EncodeOptions are as in proto.MarshalOptions.
type EncodeOptions struct{ AllowPartial, Deterministic bool }

// An Encoder holds one message's encoding, which equals proto.Marshal's but for the order
// of map entries, unless that is deterministic.
type Encoder struct {
	writer
	options EncodeOptions
	Size    int                   // of the encoding
	short   [minBorrowed - 1]byte // room for byLibrary

	entries entryStack
	sorted  []entry // those of the maps that are being written in order, one inside another
}

var encoders = sync.Pool{New: func() any { return new(Encoder) }}

// Encode returns m's encoding, which the caller releases, or nil if the library must make
// it. M is of type t, and is only read.
func (t *Type) Encode(m proto.Message, pool Pool, options EncodeOptions) *Encoder {
	base := addressOf(m)
	if base == nil || t.unsupported {
		return nil
	}
	e := encoders.Get().(*Encoder)
	e.options = options
	at := e.fields(t, base, e.begin(pool, int(t.scratchSize.Load())), 0)
	if at == giveUp {
		e.endRun(e.runEnd, true)
		e.Release()
		return nil
	}
	e.Size = e.top - at
	if used := e.filled + len(e.scratch) - at; e.filled > 0 && (used > e.expected+e.expected/16 || used < e.expected*3/4) {
		t.scratchSize.Store(int64(used)) // seldom, since cores share it
	}
	e.endRun(at, true)
	slices.Reverse(e.Runs)
	slices.Reverse(e.buffers)
	return e
}

// Release ends the caller's use of e.
func (e *Encoder) Release() {
	for i, buf := range e.buffers {
		if buf != nil {
			e.pool.Put(buf)
		}
		e.Runs[i], e.buffers[i] = nil, nil // which is quicker than clear for the usual one
	}
	e.Runs, e.buffers, e.sorted = emptied(e.Runs[:0]), emptied(e.buffers[:0]), emptied(e.sorted)
	e.scratch, e.pool = nil, nil
	encoders.Put(e)
}

// fields writes the struct at base, from its last field to its first, and returns where that
// starts, or giveUp. It is the inner loop, so it has the commonest values in line.
//
// It reads each pointer and slice header once. So if another goroutine changes the message,
// which is the program's fault, the result is still some valid encoding.
func (e *Encoder) fields(t *Type, base unsafe.Pointer, at, depth int) int {
	if !t.plain || base == nil || depth >= maxDepth || len(*(*[]byte)(unsafe.Add(base, t.unknownOffset))) > 0 {
		var done bool
		at, done = e.beforeUnusualFields(t, base, at, depth)
		if done {
			return at
		}
	}
	for i := range t.fields {
		f := &t.fields[i]
		if f.isUnset(base) {
			continue
		}
		p := unsafe.Add(base, f.offset)
		if f.action == writeOneof {
			f, p = f.member(*(*interfaceHeader)(p))
			if p == nil {
				return giveUp
			}
		}
		if at < shortField {
			at = e.nextScratch(at)
		}

		// Write the field's contents, and find the number or the length that goes before them.
		var v uint64
		switch f.action {
		case writeMessage:
			after := e.top - at
			at = e.fields(f.message, *(*unsafe.Pointer)(p), at, depth+1)
			if at == giveUp {
				return giveUp
			}
			v = uint64(e.top - at - after)
			at = e.reserve(maxHead, at)
		case writeMessages:
			list := *(*[]unsafe.Pointer)(p)
			for j := len(list) - 1; j >= 0; j-- {
				after := e.top - at
				at = e.fields(f.message, list[j], at, depth+1)
				if at == giveUp {
					return giveUp
				}
				v = uint64(e.top - at - after)
				if v>>7|f.tag < 0x80 && at >= maxHead {
					at = e.shortHead(f.tag, v, at)
				} else {
					at = e.head(f.tag, v, at)
				}
			}
			continue
		case writeOptionalString:
			p = *(*unsafe.Pointer)(p)
			if p == nil {
				return giveUp
			}
			fallthrough
		case writeString:
			text := *(*string)(p)
			v = uint64(len(text))
			// An empty string may start at the end of the scratch space, where no pointer may point.
			if v-1 < shortField-maxHead && copyASCII(e.scratchAt(at-len(text)), unsafe.Pointer(unsafe.StringData(text)), len(text)) {
				at -= len(text)
			} else {
				at = e.text(f, text, at)
			}
			if at == giveUp {
				return giveUp
			}
		case writeBytes:
			b := *(*[]byte)(p)
			v = uint64(len(b))
			if len(b) < minBorrowed && len(b)+maxHead <= at {
				at -= len(b)
				copy(e.scratch[at:], b)
			} else {
				at = e.contents(b, at)
			}
		case writeInt64:
			v = *(*uint64)(p)
		case writeOptionalInt32:
			p = *(*unsafe.Pointer)(p)
			if p == nil {
				return giveUp
			}
			fallthrough
		case writeInt32:
			v = uint64(*(*int32)(p))
		case writeFixed64:
			binary.LittleEndian.PutUint64(e.scratch[at-8:], *(*uint64)(p))
			at = e.varint(f.tag, at-8)
			continue
		default:
			at = e.otherField(f, p, at, depth)
			if at == giveUp {
				return giveUp
			}
			continue
		}
		if v>>7|f.tag < 0x80 {
			at = e.shortHead(f.tag, v, at)
		} else {
			at = e.head(f.tag, v, at)
		}
	}
	return at
}

// shortField is the room that fields makes before each field. It fits a short string and its head.
const shortField = 128

// beforeUnusualFields deals with what most messages lack: unknown fields, required fields and
// extensions. Base may be nil. It reports whether that leaves nothing to write.
func (e *Encoder) beforeUnusualFields(t *Type, base unsafe.Pointer, at, depth int) (_ int, done bool) {
	needsRequired := t.hasRequired && !e.options.AllowPartial
	switch {
	case depth >= maxDepth || base == nil && (needsRequired || t.unsupported):
		return giveUp, true
	case base == nil:
		return at, true
	case t.unsupported || t.hasExtensions(base):
		if depth == 0 {
			return giveUp, true
		}
		return e.byLibrary(t.messageAt(base), at), true
	}
	for i := 0; needsRequired && i < len(t.fields); i++ {
		if f := &t.fields[i]; f.required && f.isUnset(base) {
			return giveUp, true
		}
	}
	return e.contents(*(*[]byte)(unsafe.Add(base, t.unknownOffset)), at), false
}

// byLibrary has the library write a sub-message.
func (e *Encoder) byLibrary(m proto.Message, at int) int {
	options := proto.MarshalOptions{AllowPartial: e.options.AllowPartial, Deterministic: e.options.Deterministic}
	// What fits in e.short is too short to be borrowed, so the next sub-message may overwrite it.
	encoded, err := options.MarshalAppend(e.short[:0], m)
	if err != nil {
		return giveUp
	}
	return e.contents(encoded, at)
}

func (t *Type) hasExtensions(base unsafe.Pointer) bool {
	if t.extensionsOffset == 0 || *(*unsafe.Pointer)(unsafe.Add(base, t.extensionsOffset)) == nil {
		return false
	}
	return reflect.NewAt(t.extensionsType, unsafe.Add(base, t.extensionsOffset)).Elem().Len() > 0
}

// otherField writes all the values of the field at p, with their tags.
func (e *Encoder) otherField(f *field, p unsafe.Pointer, at, depth int) int {
	if f.place == behindPointer || f.place == inListBehindPointer {
		p = *(*unsafe.Pointer)(p)
		if p == nil {
			return giveUp
		}
	}
	if f.place != inList && f.place != inListBehindPointer {
		return e.value(f, p, at, depth)
	}
	list := *(*sliceHeader)(p)
	for i := list.len - 1; i >= 0 && at != giveUp; i-- {
		at = e.value(f, unsafe.Add(list.data, uintptr(i)*f.size), at, depth)
	}
	return at
}

// value writes the value at p, with its tag.
func (e *Encoder) value(f *field, p unsafe.Pointer, at, depth int) int {
	after := e.top - at
	switch f.kind {
	case messageKind:
		at = e.fields(f.message, *(*unsafe.Pointer)(p), at, depth+1)
	case stringKind, utf8Kind:
		at = e.text(f, *(*string)(p), at)
	case bytesKind:
		at = e.contents(*(*[]byte)(p), at)
	case packedKind:
		at = e.packed(f, *(*sliceHeader)(p), at)
	case mapKind:
		return e.mapEntries(f, p, at, depth)
	case groupKind:
		at = e.varint(f.tag&^7|uint64(protowire.EndGroupType), e.reserve(maxHead, at))
		at = e.fields(f.message, *(*unsafe.Pointer)(p), at, depth+1)
		if at == giveUp {
			return giveUp
		}
		return e.varint(f.tag, e.reserve(maxHead, at))
	default:
		return e.varint(f.tag, e.number(f.kind, p, e.reserve(maxHead, at)))
	}
	if at == giveUp {
		return giveUp
	}
	return e.head(f.tag, uint64(e.top-at-after), at)
}

// text writes the contents of a string, and leaves room for its head.
func (e *Encoder) text(f *field, text string, at int) int {
	b := unsafe.Slice(unsafe.StringData(text), len(text))
	if f.kind == utf8Kind && !isUTF8(b) {
		return giveUp
	}
	return e.contents(b, at)
}

// number writes the number at p, for which there is room.
func (e *Encoder) number(k kind, p unsafe.Pointer, at int) int {
	var v uint64
	switch k {
	case fixed64Kind:
		binary.LittleEndian.PutUint64(e.scratch[at-8:], *(*uint64)(p))
		return at - 8
	case fixed32Kind:
		binary.LittleEndian.PutUint32(e.scratch[at-4:], *(*uint32)(p))
		return at - 4
	case boolKind:
		v = protowire.EncodeBool(*(*bool)(p))
	case int32Kind:
		v = uint64(*(*int32)(p))
	case uint32Kind:
		v = uint64(*(*uint32)(p))
	case sint32Kind:
		v = protowire.EncodeZigZag(int64(*(*int32)(p)))
	case sint64Kind:
		v = protowire.EncodeZigZag(*(*int64)(p))
	default:
		v = *(*uint64)(p)
	}
	return e.varint(v, at)
}
