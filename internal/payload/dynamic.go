package payload

import (
	"reflect"
	"runtime"
	"sync"
	"weak"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/table"
)

var dynamicType = reflect.TypeFor[*dynamicpb.Message]()

// anyDynamic stands for every dynamicpb message. Only one that is large enough to hold a
// payload needs a Plan of its own descriptor.
var anyDynamic = &Plan{
	goType: dynamicType, dynamic: true, mayLack: true,
	copyType: lazyCopyType(dynamicType), arenas: func() *table.Arenas { return nil },
}

// dynamicPlans caches the Plans of descriptors. Programs load new descriptors and drop old
// ones, and a Plan refers to its own, so it is held weakly. That costs a busy descriptor
// at most one new Plan for each collection.
type dynamicPlans struct {
	plans sync.Map // from the address of a descriptor to a weak.Pointer[Plan]
}

// detailed returns the Plan that lists m's fields, given the one that PlanOf returned.
func (d *dynamicPlans) detailed(m proto.Message, p *Plan) *Plan {
	if p != anyDynamic {
		return p
	}
	desc := m.ProtoReflect().Descriptor()
	key := address.OfObject(desc)
	if ref, found := d.plans.Load(key); found {
		// A live Plan keeps its descriptor alive, so the address is still that one's.
		if cached := ref.(weak.Pointer[Plan]).Value(); cached != nil {
			return cached
		}
	}
	b := planBuilder{generated: make(map[reflect.Type]*Plan), dynamic: make(map[uintptr]*Plan)}
	built := b.build(m)
	if built.foreign {
		return p
	}
	ref := weak.Make(built)
	d.plans.Store(key, ref)
	runtime.AddCleanup(built, func(key uintptr) { d.plans.CompareAndDelete(key, ref) }, key)
	return built
}

// dynamicDescriptor returns v's descriptor if it is a usable dynamicpb message, or nil.
func dynamicDescriptor(v any) protoreflect.MessageDescriptor {
	if m, ok := v.(*dynamicpb.Message); ok && m != nil {
		return m.Descriptor()
	}
	return nil
}
