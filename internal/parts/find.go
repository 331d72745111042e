package parts

import (
	"reflect"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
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
		complete := t.EachPart(v.(proto.Message), func(addr uintptr, size int, kind table.PartKind) bool {
			if !onlyBytes || kind != table.StructPart {
				visit(addr, size)
			}
			return true
		})
		if complete {
			return Exact
		}
	}
	w := walker{visit: func(part reflect.Value, _ field) bool {
		target := targetOf(part)
		size := int(target.Type().Elem().Size())
		if target.Kind() == reflect.Slice {
			size *= target.Len()
		}
		visit(target.Pointer(), size)
		return true
	}}
	w.walkRoot(v)
	if w.cutShort {
		return Partial
	}
	return Full
}

// Exceed reports whether the bytes fields of v come to more than size. If that is the size of its
// encoding, a codec has taken some out meanwhile, to send them itself. It looks at up to
// maxParts parts, and not at foreign values.
func Exceed(v any, size, maxParts int) bool {
	t := table.Of(v)
	if t == nil {
		return false
	}
	c := byteCounters.Get().(*byteCounter)
	defer byteCounters.Put(c)
	c.bytes, c.partsLeft = 0, maxParts
	t.EachPart(v.(proto.Message), c.visit)
	return c.bytes > size
}

// A byteCounter is recycled, since its function would otherwise be garbage at every message.
type byteCounter struct {
	bytes, partsLeft int
	visit            table.Visitor
}

var byteCounters = sync.Pool{New: func() any {
	c := new(byteCounter)
	c.visit = func(_ uintptr, size int, kind table.PartKind) bool {
		if kind == table.BytesPart {
			c.bytes += size
		}
		c.partsLeft--
		return c.partsLeft > 0
	}
	return c
}}
