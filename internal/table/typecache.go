package table

import (
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
)

const frontBits = 10

// A typeCache has a value for each Go type, for the life of the process. It is safe for concurrent use.
type typeCache[V any] struct {
	// front holds the first type to hash to each place, and spares it the map.
	front  [1 << frontBits]atomic.Pointer[cached[V]]
	byType sync.Map // from reflect.Type to *cached[V]
}

type cached[V any] struct {
	typeWord uintptr
	value    V
}

// get returns the value for v's type, which create makes at first need.
func (c *typeCache[V]) get(v any, create func(reflect.Type) V) V {
	word := address.OfType(v)
	place := &c.front[address.Spread(word, frontBits)]
	if first := place.Load(); first != nil && first.typeWord == word {
		return first.value
	}
	t := reflect.TypeOf(v)
	known, found := c.byType.Load(t)
	if !found {
		known, _ = c.byType.LoadOrStore(t, &cached[V]{word, create(t)})
	}
	if place.Load() == nil {
		place.Store(known.(*cached[V]))
	}
	return known.(*cached[V]).value
}
