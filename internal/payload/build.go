package payload

import (
	"reflect"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/table"
)

// A planBuilder makes the plans of all the types that one type can reach.
type planBuilder struct {
	cache *planCache // nil for a dynamic message, all of whose parts are dynamic too
	// These have the new Plans: by Go type, or by the address of the descriptor.
	generated map[reflect.Type]*Plan
	dynamic   map[uintptr]*Plan
	built     []*Plan // those that are not foreign, and map entries
}

// build returns v's Plan. If reflection panics on a type, the library may still cope with
// the messages that the program really has, so the type is foreign.
func (b *planBuilder) build(v any) (p *Plan) {
	defer func() {
		if recover() != nil {
			p = &Plan{goType: reflect.TypeOf(v), foreign: true}
			b.generated = map[reflect.Type]*Plan{p.goType: p}
		}
	}()
	p = b.visit(v)
	b.settle()
	return p
}

// find returns v's Plan, which it adds if it is new.
func (b *planBuilder) find(v any) (_ *Plan, isNew bool) {
	p := &Plan{goType: reflect.TypeOf(v)}
	if desc := dynamicDescriptor(v); desc != nil {
		key := address.OfObject(desc)
		if known := b.dynamic[key]; known != nil {
			return known, false
		}
		p.dynamic, b.dynamic[key] = true, p
		return p, true
	}
	if known, ok := b.cache.plans.Load(p.goType); ok {
		return known.(*Plan), false
	}
	if known := b.generated[p.goType]; known != nil {
		return known, false
	}
	b.generated[p.goType] = p
	return p, true
}

// visit returns v's Plan. Until settle, a new one lists every field that is
// bytes or a message.
func (b *planBuilder) visit(v any) *Plan {
	p, isNew := b.find(v)
	if !isNew {
		return p
	}
	m := newNative(v)
	if m == nil {
		p.foreign = true
		return p
	}
	p.desc = m.Descriptor()
	p.extensible = p.desc.ExtensionRanges().Len() > 0
	p.mayLack = p.dynamic || p.desc.RequiredNumbers().Len() > 0 || p.extensible
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		desc := fields.Get(i)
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
		b.describeStruct(p, m)
	}
	b.built = append(b.built, p)
	return p
}

// describeStruct adds what is particular to a generated type. M is an empty message of it.
func (b *planBuilder) describeStruct(p *Plan, m protoreflect.Message) {
	budget := &b.cache.arenaBudget
	p.table = table.For(m.Interface())
	p.arenas = sync.OnceValue(func() *table.Arenas {
		if p.table == nil {
			return nil
		}
		return p.table.NewArenas(budget)
	})
	p.layout = newLayout(p)
	p.copyType = lazyCopyType(p.goType)
	// The fields' options say this too, but parsing them can panic.
	_, p.lazy = p.goType.Elem().FieldByName("XXX_lazyUnmarshalInfo")
	if b.cache.vtProto {
		_, p.vtMarshal = m.Interface().(vtMarshaler)
		_, p.vtUnmarshal = m.Interface().(vtUnmarshaler)
	}
	if b.cache.vtAliasing {
		_, p.vtAlias = m.Interface().(vtAliaser)
	}
}

// inherit gives p what is true of a type inside it, and reports whether that changed p.
func (p *Plan) inherit(inner *Plan) (changed bool) {
	changed = inner.foreign && !p.foreign || inner.mayLack && !p.mayLack || inner.extensible && !p.extensible
	p.foreign = p.foreign || inner.foreign
	p.mayLack = p.mayLack || inner.mayLack
	p.extensible = p.extensible || inner.extensible
	return changed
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
	return table.NewGenerated(t)
}

// settle spreads foreignness, required fields, extensions and payloads up through the
// new plans, which may form cycles, and drops the fields that lead to no payload.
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
				if f.message != nil {
					inherited := p.inherit(f.message)
					changed = changed || inherited
				}
				if withoutPayloads[p] && !leadsNowhere(f) {
					withoutPayloads[p], changed = false, true
				}
			}
		}
	}
	for _, p := range b.built {
		p.fields = slices.DeleteFunc(p.fields, leadsNowhere)
		if p.extensible {
			// vtprotobuf drops extensions when it encodes, and earlier fields when it decodes one.
			p.vtMarshal, p.vtUnmarshal, p.vtAlias = false, false, false
		}
	}
}
