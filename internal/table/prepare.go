package table

import (
	"reflect"
	"slices"
)

// decoding is the part of a Table that only decoding needs. Most types are only ever
// encoded, so it is added at first need.
type decoding struct {
	// short has the fields by tag, for tags of one byte, and long has the others.
	short *[shortTags]*field
	long  []*field // sorted by tag
	slab  int32    // that holds the struct itself
}

const shortTags = 128

// rawSlab holds everything that has no pointers. The others each hold one Go type, so that
// even a slice which was kept too long points at values of its own type.
const rawSlab = 0

// slabTypes has the type of each slab, by its number. The tables' lock guards it, but an
// element never changes.
var (
	slabTypes   = []reflect.Type{rawSlab: reflect.TypeFor[uint64]()}
	slabNumbers = make(map[reflect.Type]int32)
)

func slabFor(t reflect.Type) int32 {
	if !startsWithPointer(t) {
		return rawSlab
	}
	number, known := slabNumbers[t]
	if !known {
		number = int32(len(slabTypes))
		slabNumbers[t] = number
		slabTypes = append(slabTypes, t)
	}
	return number
}

// startsWithPointer reports whether a message, a wrapper or a field's value has pointers.
// Each that does starts with one.
func startsWithPointer(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct:
		return t == stateType || startsWithPointer(t.Field(0).Type)
	case reflect.Pointer, reflect.Slice, reflect.String:
		return true
	}
	return false
}

// prepare readies t and the tables that it reaches for decoding. It returns the types of
// enough slabs for them, or nil if only the library can decode one of them.
func (t *Table) prepare() []reflect.Type {
	tables.mu.Lock()
	defer tables.mu.Unlock()
	reached, order := map[*Table]bool{t: true}, []*Table{t}
	for i := 0; i < len(order); i++ {
		if order[i].unsupported {
			return nil
		}
		for f := range order[i].allFields {
			if f.message != nil && !reached[f.message] {
				reached[f.message] = true
				order = append(order, f.message)
			}
		}
	}
	highest := int32(rawSlab)
	for _, inner := range order {
		if inner.short == nil {
			inner.index()
		}
		highest = max(highest, inner.slab)
		for _, f := range slices.Concat(inner.short[:], inner.long) {
			if f != nil {
				highest = max(highest, f.slab, f.headerSlab)
			}
		}
	}
	return slabTypes[:highest+1]
}

// allFields yields a copy of each field, with each oneof's members in its place.
func (t *Table) allFields(yield func(field) bool) {
	for _, f := range t.fields {
		members := f.members
		if members == nil {
			members = []field{f}
		}
		for _, member := range members {
			if !yield(member) {
				return
			}
		}
	}
}

// index fills in t.decoding.
func (t *Table) index() {
	t.short = new([shortTags]*field)
	if t.goType != nil {
		t.slab = slabFor(t.goType)
	}
	for f := range t.allFields {
		if f.place != inStruct {
			f.slab = slabFor(f.stored)
		}
		if f.place == inListBehindPointer {
			f.headerSlab = slabFor(f.goType.Elem())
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
		t.addTag(f)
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
