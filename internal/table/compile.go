package table

import (
	"cmp"
	"reflect"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// compile returns the Type of a pointer type. The caller holds tablesLock.
func compile(pointer reflect.Type) (t *Type) {
	if known := tables[pointer]; known != nil {
		return known
	}
	// It is listed before it is complete, since types refer to themselves.
	t = &Type{goType: pointer.Elem()}
	t.nilMessage, _ = reflect.Zero(pointer).Interface().(proto.Message)
	tables[pointer] = t
	defer func() {
		// Failed checks panic, as reflection itself may on an odd type.
		if recover() != nil {
			t.fields, t.plain, t.unsupported = nil, false, true
		}
	}()
	check(IsGeneratedStruct(t.goType))
	m := reflect.New(t.goType).Interface().(proto.Message)
	c := compiler{table: t, empty: m.ProtoReflect()}
	// A type that is defined on a generated one has the same struct. But its own ProtoReflect
	// returns a message of another type, whose contents may differ.
	check(reflect.TypeOf(c.empty) == reflectionType && c.empty.Interface() == m)
	c.findInnerTypes()
	t.source.Name = string(c.empty.Descriptor().FullName())
	t.url = urlPrefix + t.source.Name
	c.findHiddenFields()
	c.addFields()
	return t
}

func check(ok bool) {
	if !ok {
		panic("the struct is not laid out as expected")
	}
}

// A compiler fills in one Type.
type compiler struct {
	table *Type
	empty protoreflect.Message
	// presence is the index of the opaque API's array of presence bits, or 0.
	presence int
	// raceHook is the index of the field that race builds use beside those, or 0.
	raceHook int
}

// findInnerTypes goes by the library, and so works whatever the struct's layout.
func (c *compiler) findInnerTypes() {
	fields := c.empty.Descriptor().Fields()
	for i := range fields.Len() {
		var inner protoreflect.Value
		switch fd := fields.Get(i); {
		case fd.Message() == nil || fd.IsMap() && fd.MapValue().Message() == nil:
			continue
		case fd.IsMap():
			inner = c.empty.NewField(fd).Map().NewValue()
		case fd.IsList():
			inner = c.empty.NewField(fd).List().NewElement()
		default:
			inner = c.empty.NewField(fd)
		}
		c.table.inner = append(c.table.inner, compile(reflect.TypeOf(inner.Message().Interface())))
	}
}

// findHiddenFields accounts for each of the struct's fields that is no protobuf field. It
// fails on one that it does not know, such as the state of lazy decoding.
func (c *compiler) findHiddenFields() {
	t, desc := c.table, c.empty.Descriptor()
	t.size = t.goType.Size()
	for i := 1; i < t.goType.NumField(); i++ {
		f := t.goType.Field(i)
		switch {
		case f.Tag.Get("protobuf") != "" || f.Tag.Get("protobuf_oneof") != "":
		case f.Name == "sizeCache" || f.Type.Size() == 0:
		case f.Name == "XXX_raceDetectHookData": // the library fills it in when it first needs to
			c.raceHook = i
		case f.Name == "unknownFields" && f.Type == reflect.TypeFor[[]byte]():
			t.unknownOffset = f.Offset
		case f.Name == "extensionFields" && f.Type.Kind() == reflect.Map:
			t.extensionsOffset, t.extensionsType = f.Offset, f.Type
		case f.Name == "XXX_presence" && f.Type.Kind() == reflect.Array && f.Type.Elem().Kind() == reflect.Uint32:
			c.presence = i
		default:
			check(false)
		}
	}
	scratch := c.empty.New()
	scratch.SetUnknown([]byte{1 << 3, 0})
	check(t.unknownOffset != 0 && len(*(*[]byte)(unsafe.Add(addressOf(scratch.Interface()), t.unknownOffset))) == 2)

	t.needsLibrary = desc.ExtensionRanges().Len() > 0
	check(t.needsLibrary == (t.extensionsOffset != 0))
	check(!t.needsLibrary || desc.Fields().Len() > 0) // or it may be a MessageSet, which has its own format
	t.hasRequired = desc.RequiredNumbers().Len() > 0
	t.plain = !t.hasRequired && !t.needsLibrary
}

// addFields lists the fields in the reverse of the library's order, which is by number, and then the oneofs.
func (c *compiler) addFields() {
	t, desc := c.table, c.empty.Descriptor()
	oneofs := make([]field, desc.Oneofs().Len())
	for i := range desc.Fields().Len() {
		fd := desc.Fields().Get(i)
		f := c.describe(fd)
		t.needsLibrary, t.inner = t.needsLibrary || f.kind == groupKind, append(t.inner, f.message)
		if f.place != inWrapper {
			t.fields = append(t.fields, f)
			continue
		}
		oneof := &oneofs[fd.ContainingOneof().Index()]
		oneof.kind, oneof.action, oneof.offset = oneofKind, writeOneof, f.offset
		oneof.members = append(oneof.members, f)
	}
	slices.SortFunc(t.fields, func(a, b field) int { return cmp.Compare(a.tag, b.tag) })
	t.fields = append(t.fields, slices.DeleteFunc(oneofs, func(f field) bool { return f.members == nil })...)
	slices.Reverse(t.fields)
	for i := range t.fields {
		t.fields[i].setTest(t.size)
	}
}

// describe finds out where and how the struct keeps a field.
func (c *compiler) describe(fd protoreflect.FieldDescriptor) field {
	structField, value, presenceOffset, presenceBit := c.locate(fd)
	valueType, at, wrapper := structField.Type, inStruct, unsafe.Pointer(nil)
	var stored reflect.Type
	switch oneof := fd.ContainingOneof(); {
	case oneof != nil && !oneof.IsSynthetic():
		stored = value.Elem().Type().Elem()
		check(stored.NumField() == 1)
		header := (*interfaceHeader)(value.Addr().UnsafePointer())
		check(header.data == value.Elem().UnsafePointer())
		valueType, at, wrapper = stored.Field(0).Type, inWrapper, header.typeWord
	case fd.IsList() && valueType.Kind() == reflect.Pointer:
		check(valueType.Elem().Kind() == reflect.Slice)
		valueType, at = valueType.Elem().Elem(), inListBehindPointer
	case fd.IsList():
		check(valueType.Kind() == reflect.Slice)
		valueType, at = valueType.Elem(), inList
	case valueType.Kind() == reflect.Pointer && fd.Message() == nil:
		valueType, at = valueType.Elem(), behindPointer
	}

	f := describeValue(fd, valueType)
	f.place, f.offset, f.wrapper = at, structField.Offset, wrapper
	f.stored, f.direct = cmp.Or(stored, valueType), at == inStruct && presenceBit == 0
	f.presenceOffset, f.presenceBit = presenceOffset, presenceBit
	f.explicit = fd.HasPresence() || fd.IsList()
	f.required = fd.Cardinality() == protoreflect.Required
	// Something must show whether a zero is set: a bit, a pointer, or bytes that are not nil.
	check(!fd.HasPresence() || presenceBit != 0 || at != inStruct || f.kind >= bytesKind)
	check(presenceBit == 0 || fd.HasPresence() && fd.Message() == nil)
	if fd.IsPacked() {
		f = f.packed()
	}
	f.action = actions[f.place][f.kind]
	return f
}

// packed returns the packed form of a list of numbers.
func (f field) packed() field {
	f.kind, f.element, f.place, f.direct = packedKind, f.kind, inStruct, true
	f.tag = f.tag&^7 | uint64(protowire.BytesType)
	return f
}

// unpacked is the inverse of packed.
func (f field) unpacked() field {
	f.kind, f.place, f.direct = f.element, inList, false
	f.tag = f.tag&^7 | uint64(f.kind.wireType())
	return f
}

// locate has the library set a field in a scratch message, and sees what changes: one of
// the struct's fields, and at most one presence bit.
func (c *compiler) locate(fd protoreflect.FieldDescriptor) (
	found reflect.StructField, value reflect.Value, presenceOffset uintptr, presenceBit uint32,
) {
	scratch := c.empty.New()
	setToSomething(scratch, fd)
	fields := reflect.ValueOf(scratch.Interface()).Elem()
	for i := 1; i < fields.NumField(); i++ {
		switch {
		case fields.Field(i).IsZero() || i == c.raceHook:
		case i == c.presence:
			for word := range fields.Field(i).Len() {
				if bits := uint32(fields.Field(i).Index(word).Uint()); bits != 0 {
					check(presenceBit == 0 && bits&(bits-1) == 0)
					presenceOffset, presenceBit = fields.Type().Field(i).Offset+uintptr(4*word), bits
				}
			}
		default:
			check(!value.IsValid())
			found, value = fields.Type().Field(i), fields.Field(i)
		}
	}
	check(value.IsValid())
	return found, value, presenceOffset, presenceBit
}

func setToSomething(m protoreflect.Message, fd protoreflect.FieldDescriptor) {
	switch {
	case fd.IsMap():
		entries := m.Mutable(fd).Map()
		entries.Set(fd.MapKey().Default().MapKey(), entries.NewValue())
	case fd.IsList():
		list := m.Mutable(fd).List()
		list.Append(list.NewElement())
	case fd.Message() != nil:
		m.Mutable(fd)
	default:
		m.Set(fd, protoreflect.ValueOf(scalars[fd.Kind()].nonzero))
	}
}

// scalars has, for each protobuf kind but messages, its kind here and a value of it.
var scalars = map[protoreflect.Kind]struct {
	kind    kind
	nonzero any // for protoreflect.ValueOf
}{
	protoreflect.BoolKind:     {boolKind, true},
	protoreflect.EnumKind:     {int32Kind, protoreflect.EnumNumber(1)},
	protoreflect.Int32Kind:    {int32Kind, int32(1)},
	protoreflect.Uint32Kind:   {uint32Kind, uint32(1)},
	protoreflect.Sint32Kind:   {sint32Kind, int32(1)},
	protoreflect.Int64Kind:    {int64Kind, int64(1)},
	protoreflect.Uint64Kind:   {int64Kind, uint64(1)},
	protoreflect.Sint64Kind:   {sint64Kind, int64(1)},
	protoreflect.Fixed32Kind:  {fixed32Kind, uint32(1)},
	protoreflect.Sfixed32Kind: {fixed32Kind, int32(1)},
	protoreflect.FloatKind:    {fixed32Kind, float32(1)},
	protoreflect.Fixed64Kind:  {fixed64Kind, uint64(1)},
	protoreflect.Sfixed64Kind: {fixed64Kind, int64(1)},
	protoreflect.DoubleKind:   {fixed64Kind, float64(1)},
	protoreflect.StringKind:   {stringKind, "1"},
	protoreflect.BytesKind:    {bytesKind, []byte{1}},
}

// describeValue describes one of a field's values, which has the given Go type.
func describeValue(fd protoreflect.FieldDescriptor, goType reflect.Type) field {
	f := field{size: goType.Size(), explicit: true, direct: true}
	switch {
	case fd.IsMap():
		check(goType.Kind() == reflect.Map)
		f.kind = mapKind
		f.message, f.mapValues = describeMap(fd, goType)
	case fd.Message() != nil:
		check(goType.Kind() == reflect.Pointer)
		f.kind, f.message = messageKind, compile(goType)
		if fd.Kind() == protoreflect.GroupKind {
			f.kind = groupKind
		}
	default:
		scalar := scalars[fd.Kind()]
		check(goType.Kind() == reflect.TypeOf(scalar.nonzero).Kind())
		check(scalar.kind != bytesKind || goType == reflect.TypeFor[[]byte]())
		f.kind = scalar.kind
		if f.kind == stringKind && mayNeedUTF8(fd) {
			f.kind = utf8Kind
		}
	}
	f.tag = protowire.EncodeTag(fd.Number(), f.kind.wireType())
	return f
}

// mayNeedUTF8 may wrongly say yes, since the library then decides about an invalid string.
func mayNeedUTF8(fd protoreflect.FieldDescriptor) bool {
	says, ok := fd.(interface{ EnforceUTF8() bool })
	return !ok || says.EnforceUTF8() || fd.Syntax() == protoreflect.Proto3
}

func (k kind) wireType() protowire.Type {
	switch {
	case k == fixed32Kind:
		return protowire.Fixed32Type
	case k == fixed64Kind:
		return protowire.Fixed64Type
	case k == groupKind:
		return protowire.StartGroupType
	case k.isNumber():
		return protowire.VarintType
	}
	return protowire.BytesType
}
