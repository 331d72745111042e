package table

import (
	"reflect"
	"slices"
)

// decoding is the part of a Table that only decoding and cloning need. Most types are only ever
// encoded, so it is added at first need.
type decoding struct {
	// short has the fields by tag, for tags of one byte, and long has the others.
	short *[shortTags]*field
	long  []*field // sorted by tag
	shape *shape   // of the struct itself
	flat  bool     // as Type.IsFlat says
}

const shortTags = 128

// prepare readies t and the tables that it reaches for decoding. It reports false if only the
// library can decode one of them.
func (t *Table) prepare() bool {
	tables.mu.Lock()
	defer tables.mu.Unlock()
	reached, order := map[*Table]bool{t: true}, []*Table{t}
	for i := 0; i < len(order); i++ {
		if order[i].unsupported {
			return false
		}
		for f := range order[i].allFields {
			if f.message != nil && !reached[f.message] {
				reached[f.message] = true
				order = append(order, f.message)
			}
		}
	}
	for _, inner := range order {
		if inner.short == nil {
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
	t.short = new([shortTags]*field)
	if t.goType != nil {
		t.shape = shapeOf(t.goType)
	}
	t.flat = true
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

func (t *Table) addTag(f field) {
	if f.tag < shortTags {
		t.short[f.tag] = &f
		return
	}
	i, _ := t.searchLong(f.tag)
	t.long = slices.Insert(t.long, i, &f)
}

func (t *Table) searchLong(tag uint64) (i int, found bool) {
	low, high := 0, len(t.long)
	for low < high {
		middle := int(uint(low+high) / 2)
		if t.long[middle].tag < tag {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(t.long) && t.long[low].tag == tag
}

// find returns the field of a tag, or nil.
func (t *Table) find(tag uint64) *field {
	if tag < shortTags {
		return t.short[tag]
	}
	if i, found := t.searchLong(tag); found {
		return t.long[i]
	}
	return nil
}
