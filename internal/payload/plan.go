package payload

import (
	"reflect"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/table"
)

// A Plan says where a type can hold payloads. It is constant once cached.
type Plan struct {
	goType reflect.Type
	desc   protoreflect.MessageDescriptor // nil for a map entry, or a value that is not protobuf-go's
	// foreign means that the type, or one inside it, is not protobuf-go's own.
	// Its methods may keep their input, or give bytes a meaning.
	foreign bool
	dynamic bool
	// mayLack means that a required field may be missing from it.
	mayLack bool
	// extensible means that it, or a type inside it, has an extension range.
	extensible bool
	// lazy means that reading a field may decode it, which writes to the message.
	lazy bool
	// These say to use vtprotobuf's methods when this is the outermost message.
	vtMarshal, vtUnmarshal, vtAlias bool
	// fields lead to payloads. Groups and extensions are left out.
	fields []*field
	layout *layout      // nil unless the type is a struct with exported fields
	table  *table.Table // nil unless it is a generated type that has one
	// arenas returns nil if the table cannot decode the type.
	arenas func() *table.Arenas
	// copyType returns the struct that ShallowCopy allocates.
	copyType func() reflect.Type
}

// Foreign reports whether the type must be left to another codec.
func (p *Plan) Foreign() bool { return p.foreign }

// NameOf returns the full name of m, whose Plan is p.
func (p *Plan) NameOf(m proto.Message) protoreflect.FullName {
	if p.dynamic {
		return m.ProtoReflect().Descriptor().FullName()
	}
	return p.desc.FullName()
}

// mayHoldPayloads reports false if no message of the type can.
func (p *Plan) mayHoldPayloads() bool { return len(p.fields) > 0 || p == anyDynamic }

type field struct {
	desc   protoreflect.FieldDescriptor
	number uint64
	// message is nil for bytes. For a map it is the plan of an entry, whose one
	// field is the value.
	message *Plan
	index   int // in the struct, for the fields of a layout
}

func fieldNumbered(fields []*field, number uint64) *field {
	for _, f := range fields {
		if f.number == number {
			return f
		}
	}
	return nil
}

const frontBits = 8

// A planCache has the Plans of Go types, which last as long as the program.
type planCache struct {
	vtProto, vtAliasing bool
	arenaBudget         arenaBudget

	// front holds the first plan to hash to each entry, and spares it the map.
	front [1 << frontBits]atomic.Pointer[Plan]
	plans sync.Map   // from reflect.Type to *Plan
	mu    sync.Mutex // held while building
}

var foreignPlan = &Plan{foreign: true}

func (c *planCache) of(v any) *Plan {
	goType := reflect.TypeOf(v)
	front := &c.front[address.Spread(address.OfType(v), frontBits)]
	if p := front.Load(); p != nil && p.goType == goType {
		return p
	}
	switch {
	case dynamicDescriptor(v) != nil:
		return anyDynamic
	case goType == nil || goType == dynamicType:
		return foreignPlan
	}
	p := c.lookUp(v)
	if front.Load() == nil {
		front.Store(p)
	}
	return p
}

func (c *planCache) lookUp(v any) *Plan {
	if p, ok := c.plans.Load(reflect.TypeOf(v)); ok {
		return p.(*Plan)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	b := planBuilder{cache: c, generated: make(map[reflect.Type]*Plan)}
	p := b.build(v)
	for goType, built := range b.generated {
		c.plans.Store(goType, built)
	}
	return p
}
