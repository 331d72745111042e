package payload

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rebuf/rebuf/internal/address"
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
	// lazy means that reading a field may decode it, which writes to the message.
	lazy bool
	// These say to use vtprotobuf's methods when this is the outermost message.
	vtMarshal, vtUnmarshal, vtAlias bool
	// fields lead to payloads. Groups and extensions are left out.
	fields []*field
	layout *layout // nil unless the type is a struct with exported fields
	// copyType returns the struct that ShallowCopy allocates.
	copyType func() reflect.Type
}

// Foreign reports whether the type must be left to another codec.
func (p *Plan) Foreign() bool { return p.foreign }

// Name returns the full name of a type that is not foreign.
func (p *Plan) Name() protoreflect.FullName { return p.desc.FullName() }

type field struct {
	desc   protoreflect.FieldDescriptor
	number uint64
	// message is nil for bytes. For a map it is the plan of an entry, whose one
	// field is the value.
	message *Plan
	location
}

func fieldNumbered(fields []*field, number uint64) *field {
	for _, f := range fields {
		if f.number == number {
			return f
		}
	}
	return nil
}

const (
	frontBits = 8
	// maxDynamicPlans bounds the cache for programs that keep making descriptors.
	maxDynamicPlans = 4096
)

type planCache struct {
	vtProto, vtAliasing bool

	// front holds the first plan to hash to each entry, and spares it the map.
	front [1 << frontBits]atomic.Pointer[Plan]
	plans sync.Map // planKey to *Plan

	mu           sync.Mutex // held while building; guards the rest
	dynamicPlans int
}

type planKey struct {
	goType reflect.Type
	desc   protoreflect.MessageDescriptor // for dynamicpb only
}

var (
	dynamicType    = reflect.TypeFor[*dynamicpb.Message]()
	stateType      = reflect.TypeFor[emptypb.Empty]().Field(0).Type
	reflectionType = reflect.TypeOf(new(emptypb.Empty).ProtoReflect())
	foreignPlan    = &Plan{foreign: true}
)

func (c *planCache) of(v any) *Plan {
	goType := reflect.TypeOf(v)
	front := &c.front[address.Spread(address.OfType(v), frontBits)]
	if p := front.Load(); p != nil && p.goType == goType {
		return p
	}
	p := c.lookUp(v)
	if p.goType != nil && !p.dynamic && front.Load() == nil {
		front.Store(p)
	}
	return p
}

func keyOf(v any) planKey {
	if m, ok := v.(*dynamicpb.Message); ok && m != nil {
		return planKey{dynamicType, m.Descriptor()}
	}
	return planKey{goType: reflect.TypeOf(v)}
}

func (c *planCache) lookUp(v any) *Plan {
	key := keyOf(v)
	if key.goType == nil || key.goType == dynamicType && key.desc == nil {
		return foreignPlan
	}
	if p, ok := c.plans.Load(key); ok {
		return p.(*Plan)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dynamicPlans > maxDynamicPlans {
		c.dynamicPlans = 0
		for key := range c.plans.Range {
			if key.(planKey).desc != nil {
				c.plans.Delete(key)
			}
		}
	}
	b := planBuilder{cache: c, keyed: make(map[planKey]*Plan)}
	p := b.visit(v)
	b.settle()
	for key, p := range b.keyed {
		if p.dynamic {
			c.dynamicPlans++
		}
		c.plans.Store(key, p)
	}
	return p
}

// A planBuilder makes the plans of all the types that one type can reach.
type planBuilder struct {
	cache *planCache
	keyed map[planKey]*Plan
	built []*Plan // those in keyed, and map entries
}

// visit returns v's plan. Until settle, a new one lists every field that is
// bytes or a message.
func (b *planBuilder) visit(v any) *Plan {
	key := keyOf(v)
	if p, ok := b.cache.plans.Load(key); ok {
		return p.(*Plan)
	}
	if p := b.keyed[key]; p != nil {
		return p
	}
	p := &Plan{goType: key.goType, dynamic: key.desc != nil}
	b.keyed[key] = p
	m := newNative(v)
	if m == nil {
		p.foreign = true
		return p
	}
	if b.cache.vtProto {
		_, p.vtMarshal = v.(vtMarshaler)
		_, p.vtUnmarshal = v.(vtUnmarshaler)
	}
	if b.cache.vtAliasing {
		_, p.vtAlias = v.(vtAliaser)
	}
	p.desc = m.Descriptor()
	p.copyType = sync.OnceValue(func() reflect.Type { return newCopyType(p.goType) })
	p.mayLack = p.dynamic || p.desc.RequiredNumbers().Len() > 0 || p.desc.ExtensionRanges().Len() > 0
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		desc := fields.Get(i)
		if options, ok := desc.Options().(*descriptorpb.FieldOptions); ok && !p.dynamic {
			p.lazy = p.lazy || options.GetLazy() || options.GetUnverifiedLazy()
		}
		switch {
		case desc.IsMap():
			entry := new(Plan)
			b.addField(entry, desc.MapValue(), m.NewField(desc).Map().NewValue)
			b.built = append(b.built, entry)
			p.fields = append(p.fields, &field{desc: desc, number: uint64(desc.Number()), message: entry})
		case desc.IsList():
			b.addField(p, desc, m.NewField(desc).List().NewElement)
		default:
			b.addField(p, desc, func() protoreflect.Value { return m.NewField(desc) })
		}
	}
	if !p.dynamic {
		for _, f := range p.fields {
			f.location = locate(m, f.desc)
		}
		p.layout = newLayout(p)
	}
	b.built = append(b.built, p)
	return p
}

func (b *planBuilder) addField(p *Plan, desc protoreflect.FieldDescriptor, newValue func() protoreflect.Value) {
	f := &field{desc: desc, number: uint64(desc.Number())}
	if desc.Message() != nil {
		f.message = b.visit(newValue().Message().Interface())
	} else if desc.Kind() != protoreflect.BytesKind {
		return
	}
	p.fields = append(p.fields, f)
}

// newNative returns an empty message of v's type if protoc-gen-go generated it
// or it is a dynamicpb.Message, and nil for anything else, wrappers included.
func newNative(v any) protoreflect.Message {
	m, ok := v.(proto.Message)
	if !ok {
		return nil
	}
	t := reflect.TypeOf(v)
	if t == dynamicType {
		return m.ProtoReflect().New()
	}
	if t.Kind() != reflect.Pointer || t.Elem().Kind() != reflect.Struct ||
		t.Elem().NumField() == 0 || t.Elem().Field(0).Type != stateType {
		return nil
	}
	if empty := reflect.New(t.Elem()).Interface().(proto.Message).ProtoReflect(); reflect.TypeOf(empty) == reflectionType {
		return empty
	}
	return nil
}

// settle spreads foreignness, required fields and payloads up through the new
// plans, which may form cycles, and drops the fields that lead to no payload.
func (b *planBuilder) settle() {
	withoutPayloads := make(map[*Plan]bool, len(b.built))
	for _, p := range b.built {
		withoutPayloads[p] = true
	}
	leadsNowhere := func(f *field) bool {
		return f.message != nil &&
			(f.desc.Kind() == protoreflect.GroupKind || withoutPayloads[f.message] || len(f.message.fields) == 0)
	}
	for changed := true; changed; {
		changed = false
		for _, p := range b.built {
			for _, f := range p.fields {
				if !p.foreign && f.message != nil && f.message.foreign {
					p.foreign, changed = true, true
				}
				if !p.mayLack && f.message != nil && f.message.mayLack {
					p.mayLack, changed = true, true
				}
				if withoutPayloads[p] && !leadsNowhere(f) {
					withoutPayloads[p], changed = false, true
				}
			}
		}
	}
	for _, p := range b.built {
		p.fields = slices.DeleteFunc(p.fields, leadsNowhere)
	}
}
