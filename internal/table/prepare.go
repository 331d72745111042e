package table

import (
	"reflect"
	"slices"
)

// maxListedTag is the first tag of field 128. Few messages have numbers beyond that.
const maxListedTag = 128 << 3

// reached returns t and all the tables inside it, at any depth. The caller holds tablesLock.
func (t *Type) reached() []*Type {
	all, seen := []*Type{t}, map[*Type]bool{t: true, nil: true}
	for i := 0; i < len(all); i++ {
		for _, inner := range all[i].inner {
			if !seen[inner] {
				all, seen[inner] = append(all, inner), true
			}
		}
	}
	return all
}

// Decodes reports whether Decode can take messages of type t. That needs the tables of all the types
// inside it, which it readies.
func (t *Type) Decodes() bool {
	t.prepareOnce.Do(func() {
		tablesLock.Lock()
		defer tablesLock.Unlock()
		all := t.reached()
		t.decodes = !slices.ContainsFunc(all, func(t *Type) bool { return t.unsupported })
		for _, inner := range all {
			if t.decodes && inner.byTag == nil {
				inner.index()
			}
		}
	})
	return t.decodes
}

// IsFlat reports whether a type that Decodes has only single numbers, strings and bytes.
func (t *Type) IsFlat() bool { return t.flat }

// allFields yields each field, with each oneof's members in its place.
func (t *Type) allFields(yield func(*field) bool) {
	for i := range t.fields {
		members := t.fields[i].members
		if members == nil {
			members = t.fields[i : i+1]
		}
		for j := range members {
			if !yield(&members[j]) {
				return
			}
		}
	}
}

// index adds what decoding and cloning need.
func (t *Type) index() {
	t.byTag, t.farTags = []*field{}, make(map[uint64]*field)
	t.flat = true
	if t.goType != nil {
		t.shape = shapeOf(t.goType)
	}
	for f := range t.allFields {
		t.flat = t.flat && f.place == inStruct && f.kind <= bytesKind
		if f.place != inStruct || f.kind == packedKind {
			f.shape = shapeOf(f.stored)
		}
		if f.kind == messageKind {
			f.messageShape = shapeOf(f.message.goType)
		}
		if f.place == inListBehindPointer {
			f.headerShape = shapeOf(reflect.SliceOf(f.stored))
		}
		// A list of numbers may arrive in either form.
		switch {
		case f.kind == groupKind:
			continue
		case f.kind == packedKind:
			t.addTag(f.unpacked())
		case f.place == inList && f.kind.isNumber():
			t.addTag(f.packed())
		}
		t.addTag(*f)
	}
}

func (t *Type) addTag(f field) {
	if f.tag >= maxListedTag {
		t.farTags[f.tag] = &f
		return
	}
	t.byTag = append(t.byTag, make([]*field, max(int(f.tag)+1-len(t.byTag), 0))...)
	t.byTag[f.tag] = &f
}

// find returns the field of a tag, or nil.
func (t *Type) find(tag uint64) *field {
	if tag < uint64(len(t.byTag)) {
		return t.byTag[tag]
	}
	return t.farTags[tag]
}
