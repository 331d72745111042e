package parts

import (
	"reflect"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/table"
)

// Each calls visit with the address and the size of each of v's parts, perhaps more than once. V may
// be of any type, and is only read. If onlyBytes is set, it may leave out the parts that are not bytes.
func Each(v any, onlyBytes bool, visit func(addr uintptr, size int)) {
	if t := table.Of(v); t != nil { // a table is several times quicker than reflection
		visit(address.OfObject(v), 1)
		complete := t.EachPart(v.(proto.Message), func(addr uintptr, size int, kind table.PartKind) bool {
			if !onlyBytes || kind != table.StructPart {
				visit(addr, size)
			}
			return true
		})
		if complete {
			return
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
}
