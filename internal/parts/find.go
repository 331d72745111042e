package parts

import (
	"reflect"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/table"
)

// A Coverage says how much of a value a search has seen.
type Coverage uint8

const (
	// Exact means each part once, and only those that an encoding of the value has.
	Exact Coverage = iota
	// Full means every part, but perhaps more than once.
	Full
	// Partial means that a foreign value leads further than it is safe to follow.
	Partial
)

// Each calls visit with the address and the size of each of v's parts. V may be of any type, and is
// only read. If onlyBytes is set, it may leave out the parts that are not bytes.
func Each(v any, onlyBytes bool, visit func(addr uintptr, size int)) Coverage {
	if t := table.Of(v); t != nil { // a table is several times quicker than reflection
		visit(address.OfObject(v), 1)
		complete := t.EachPart(v.(proto.Message), func(p table.Part) bool {
			if !onlyBytes || p.Kind == table.BytesPart || p.Kind == table.UnknownPart {
				visit(address.OfBytes(p.Memory), len(p.Memory))
			}
			return true
		})
		if complete {
			return Exact
		}
	}
	w := walker{visit: func(part reflect.Value, _ bool) bool {
		size := int(part.Type().Elem().Size())
		if part.Kind() == reflect.Slice {
			size *= part.Len()
		}
		visit(part.Pointer(), size)
		return true
	}}
	w.walkRoot(v)
	if w.cutShort {
		return Partial
	}
	return Full
}

// Any reports whether matches does for the address of any of v's parts.
func Any(v any, matches func(addr uintptr) bool) (found bool) {
	Each(v, false, func(addr uintptr, _ int) { found = found || matches(addr) })
	return found
}

// IsLent reports whether the byte at addr is in memory that may be recycled.
func IsLent(addr uintptr) bool { return block.Lent(addr) || table.ArenaAt(addr) != nil }

// MayBeLent reports whether any of m's parts is. It reports true if there are too many to look up quickly.
func MayBeLent(m proto.Message) bool {
	left := 32
	return !table.Of(m).EachPart(m, func(p table.Part) bool {
		left--
		return left >= 0 && !IsLent(address.OfBytes(p.Memory))
	})
}

// Exceed reports whether the bytes fields of v come to more than size. If that is the size of its
// encoding, a codec has taken some out meanwhile, to send them itself. It looks at up to
// maxParts parts, and not at foreign values.
func Exceed(v any, size, maxParts int) bool {
	t := table.Of(v)
	if t == nil {
		return false
	}
	t.EachPart(v.(proto.Message), func(p table.Part) bool {
		if p.Kind == table.BytesPart {
			size -= len(p.Memory)
		}
		maxParts--
		return maxParts > 0 && size >= 0
	})
	return size < 0
}
