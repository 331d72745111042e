package payload

import (
	"reflect"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A search looks for a frozen payload in a generated message's Go struct. It
// spares messages that have none the allocations of protobuf's reflection. It
// is only a filter: a wrong answer costs a copy or a search, nothing more.
type search struct {
	*Coder
	budget int // how many more values to look at
}

// A location is where a generated struct stores a field.
type location struct {
	index   int          // 0 if unknown
	wrapper reflect.Type // for a member of a oneof
}

// locate finds where a field is stored by setting it in a new message, so as to
// assume nothing of the generator's names.
func locate(m protoreflect.Message, desc protoreflect.FieldDescriptor) location {
	m = m.New()
	switch {
	case desc.IsList():
		list := m.Mutable(desc).List()
		list.Append(list.NewElement())
	case desc.Message() != nil:
		m.Mutable(desc)
	default:
		m.Set(desc, protoreflect.ValueOfBytes([]byte{0}))
	}
	fields := reflect.ValueOf(m.Interface()).Elem()
	for i := range fields.NumField() {
		switch value := fields.Field(i); value.Kind() {
		case reflect.Slice, reflect.Map, reflect.Pointer:
			if !value.IsNil() {
				return location{index: i}
			}
		case reflect.Interface:
			if !value.IsNil() {
				return location{i, value.Elem().Type()}
			}
		}
	}
	return location{}
}

// mayHoldFrozen reports whether the struct m may hold a frozen payload.
func (s *search) mayHoldFrozen(m reflect.Value, p *Plan) bool {
	if p.lazy {
		return false
	}
	for _, f := range p.fields {
		if f.index == 0 {
			return true
		}
		value := m.Field(f.index)
		if f.wrapper != nil {
			value = value.Elem()
			if !value.IsValid() || value.Type() != f.wrapper || value.IsNil() {
				continue
			}
			value = value.Elem().Field(0)
		}
		if s.value(value, f) {
			return true
		}
	}
	return false
}

func (s *search) value(v reflect.Value, f *field) bool {
	if s.budget <= 0 {
		return false
	}
	switch v.Kind() {
	case reflect.Pointer:
		return !v.IsNil() && s.value(v.Elem(), f)
	case reflect.Struct:
		s.budget--
		return s.mayHoldFrozen(v, f.message)
	case reflect.Map:
		return v.Len() > 0 && v.Len() <= s.budget && s.entries(v, f.message.fields[0])
	case reflect.Slice:
		if f.message == nil && v.Type().Elem().Kind() == reflect.Uint8 {
			s.budget--
			return v.Len() >= s.shareThreshold && s.heap.Find(v.Bytes()).Drop()
		}
		if v.Len() <= s.budget {
			for i := range v.Len() {
				if s.value(v.Index(i), f) {
					return true
				}
			}
		}
		return false
	}
	return true
}

// cells take the values of a map of bytes, for each of which Value would allocate.
var cells = sync.Pool{New: func() any { return new([]byte) }}

func (s *search) entries(entries reflect.Value, f *field) bool {
	var data reflect.Value
	if f.message == nil && entries.CanInterface() {
		cell := cells.Get().(*[]byte)
		defer func() {
			*cell = nil
			cells.Put(cell)
		}()
		data = reflect.ValueOf(cell).Elem()
	}
	for iter := entries.MapRange(); iter.Next(); {
		value := data
		if data.IsValid() {
			data.SetIterValue(iter)
		} else {
			value = iter.Value()
		}
		if s.value(value, f) {
			return true
		}
	}
	return false
}
