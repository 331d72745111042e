package table

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rebuf/rebuf/internal/address"
)

var (
	types       typeCache[*Type] // nil for a foreign type
	dynamicType = &Type{unsupported: true}
)

// Of returns the Type of v if that is protobuf-go's own throughout: protoc-gen-go generated it and every
// type inside it, or it is dynamicpb's. Any other type is foreign, and Of returns nil. Its methods may keep
// their input, or give bytes a meaning, so rebuf leaves it alone.
func Of(v any) *Type {
	if m, isDynamic := v.(*dynamicpb.Message); isDynamic || v == nil {
		if m == nil || m.Descriptor() == nil {
			return nil
		}
		return dynamicType
	}
	return types.get(v, newType)
}

func newType(pointer reflect.Type) *Type {
	if pointer.Kind() != reflect.Pointer || !IsGeneratedStruct(pointer.Elem()) {
		return nil
	}
	tablesLock.Lock()
	defer tablesLock.Unlock()
	t := compile(pointer)
	// If reflection has panicked on a type, the library may still cope with the messages that the
	// program really has, so the type is foreign.
	if slices.ContainsFunc(t.reached(), func(t *Type) bool { return t.unsupported && t.url == "" }) {
		return nil
	}
	return t
}

// NameOf returns the full name of m, which is of type t.
func (t *Type) NameOf(m proto.Message) protoreflect.FullName {
	if t == dynamicType {
		return m.ProtoReflect().Descriptor().FullName()
	}
	return protoreflect.FullName(t.source.Name)
}

const urlPrefix = "type.googleapis.com/"

// URLOf returns the URL that an Any has for m, which is of type t.
func (t *Type) URLOf(m proto.Message) string {
	if t == dynamicType {
		return urlPrefix + string(t.NameOf(m))
	}
	return t.url
}

var (
	stateType      = reflect.TypeFor[emptypb.Empty]().Field(0).Type
	reflectionType = reflect.TypeOf(new(emptypb.Empty).ProtoReflect())
)

// IsGeneratedStruct reports whether t starts as protoc-gen-go's structs do.
func IsGeneratedStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() > 0 && t.Field(0).Type == stateType
}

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
