package table

import (
	"reflect"
	"slices"
)

// decoding is the part of a Table that only decoding and cloning need. Most types are only ever
// encoded, so it is added at first need.
type decoding struct {
	// byTag has the fields whose tags are below maxListedTag, and farTags has the others.
	byTag   []*field
	farTags map[uint64]*field
	flat    bool // as Type.IsFlat says
}

// maxListedTag is the first tag of field 128. Few messages have numbers beyond that.
const maxListedTag = 128 << 3

// reached returns t and all the tables inside it, at any depth. The caller holds tablesLock.
func (t *Table) reached() []*Table {
	all, seen := []*Table{t}, map[*Table]bool{t: true, nil: true}
	for i := 0; i < len(all); i++ {
		for _, inner := range all[i].inner {
			if !seen[inner] {
				all, seen[inner] = append(all, inner), true
			}
		}
	}
	return all
}

// prepare readies t and the tables inside it for decoding. It reports false if only the library
// can decode one of them.
func (t *Table) prepare() bool {
	tablesLock.Lock()
	defer tablesLock.Unlock()
	all := t.reached()
	if slices.ContainsFunc(all, func(t *Table) bool { return t.unsupported }) {
		return false
	}
	for _, inner := range all {
		if inner.byTag == nil {
			inner.index()
		}
	}
	return true
}

// allFields yields each field, with each oneof's members in its place.
func (t *Table) allFields(yield func(*field) bool) {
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

// index fills in t.decoding.
func (t *Table) index() {
	t.byTag, t.farTags = []*field{}, make(map[uint64]*field)
	t.flat = true
	for f := range t.allFields {
		t.flat = t.flat && f.place == inStruct && f.kind <= bytesKind
		if f.place != inStruct || f.kind == packedKind {
			f.shape = shapeOf(f.stored)
		}
		if f.kind == messageKind || f.kind == groupKind {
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

func (t *Table) addTag(f field) {
	if f.tag >= maxListedTag {
		t.farTags[f.tag] = &f
		return
	}
	t.byTag = append(t.byTag, make([]*field, max(int(f.tag)+1-len(t.byTag), 0))...)
	t.byTag[f.tag] = &f
}

// find returns the field of a tag, or nil.
func (t *Table) find(tag uint64) *field {
	if tag < uint64(len(t.byTag)) {
		return t.byTag[tag]
	}
	return t.farTags[tag]
}
