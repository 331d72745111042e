package payload

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// shadow returns a shallow copy of m with placeholders for its frozen payloads,
// or nil if it found none. It only reads m.
func (e *encoder) shadow(m protoreflect.Message, p *Plan) (shadow protoreflect.Message) {
	// A dynamic message may hold any message of the right name.
	if p.lazy || p.dynamic && m.Descriptor() != p.desc {
		return nil
	}
	for _, f := range p.fields {
		if !m.Has(f.desc) {
			continue
		}
		var value protoreflect.Value
		switch {
		case f.desc.IsMap():
			value = e.shadowMap(m, f)
		case f.desc.IsList():
			value = e.shadowList(m, f)
		default:
			value = e.shadowValue(m.Get(f.desc), f)
		}
		if value.IsValid() {
			if shadow == nil {
				shadow = m.New()
				copyFields(shadow, m, f.desc)
			}
			shadow.Set(f.desc, value)
		}
	}
	return shadow
}

// shadowValue, shadowList and shadowMap return what stands in for a value in
// the skeleton, or an invalid Value if it stays as it is.
func (e *encoder) shadowValue(value protoreflect.Value, f *field) protoreflect.Value {
	e.budget--
	if e.budget < 0 {
		return protoreflect.Value{}
	}
	if f.message == nil {
		if placeholder := e.share(value.Bytes()); placeholder != nil {
			return protoreflect.ValueOfBytes(placeholder)
		}
	} else if m := value.Message(); e.sizeBound(m) > e.shareThreshold {
		if shadow := e.shadow(m, f.message); shadow != nil {
			return protoreflect.ValueOfMessage(shadow)
		}
	}
	return protoreflect.Value{}
}

func (e *encoder) shadowList(m protoreflect.Message, f *field) (shadow protoreflect.Value) {
	list := m.Get(f.desc).List()
	if !e.worthSearching(m, list.Len()) {
		return shadow
	}
	for i := range list.Len() {
		element := e.shadowValue(list.Get(i), f)
		if element.IsValid() && !shadow.IsValid() {
			shadow = m.NewField(f.desc)
			for earlier := range i {
				shadow.List().Append(list.Get(earlier))
			}
		}
		if element.IsValid() {
			shadow.List().Append(element)
		} else if shadow.IsValid() {
			shadow.List().Append(list.Get(i))
		}
	}
	return shadow
}

func (e *encoder) shadowMap(m protoreflect.Message, f *field) (shadow protoreflect.Value) {
	entries := m.Get(f.desc).Map()
	if !e.worthSearching(m, entries.Len()) {
		return shadow
	}
	for key, value := range entries.Range {
		value = e.shadowValue(value, f.message.fields[0])
		if value.IsValid() {
			if !shadow.IsValid() {
				shadow = m.NewField(f.desc)
			}
			shadow.Map().Set(key, value)
		}
	}
	if shadow.IsValid() && shadow.Map().Len() < entries.Len() {
		for key, value := range entries.Range {
			if !shadow.Map().Has(key) {
				shadow.Map().Set(key, value)
			}
		}
	}
	return shadow
}

// worthSearching reports whether looking at count values of m costs less than
// copying all of m.
func (e *encoder) worthSearching(m protoreflect.Message, count int) bool {
	return count <= e.budget && (count <= 8 || count <= e.sizeBound(m)/bytesPerLook)
}

// sizeBound returns, in constant time, a size that m does not exceed.
func (e *encoder) sizeBound(m protoreflect.Message) int {
	if e.sizesCached {
		return proto.MarshalOptions{UseCachedSize: true}.Size(m.Interface())
	}
	return e.total
}
