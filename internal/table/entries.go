package table

import (
	"cmp"
	"slices"
	"strings"
	"unsafe"
)

// This file decodes and encodes the entries of maps.

// An entryStack has an entry for each map that is being worked on, one inside another.
type entryStack struct {
	entries []*entry
	depth   int
}

// push returns an empty entry.
func (s *entryStack) push() *entry {
	if s.depth == len(s.entries) {
		s.entries = append(s.entries, new(entry))
	}
	s.depth++
	return s.entries[s.depth-1]
}

func (s *entryStack) pop() {
	s.depth--
	*s.entries[s.depth] = entry{}
}

// These are about what the runtime takes for a map, and for each entry beside its key and value.
const mapBytes, entryBytes = 256, 48

// beginEntry returns where to decode an entry, of the given size, for the map at p. Run starts with
// that entry's field, or is nil. EndEntry must follow, and be told whether this left the spine.
func (d *decoder) beginEntry(f *field, p unsafe.Pointer, run []byte, size int) (_ *entry, left bool) {
	if *(*unsafe.Pointer)(p) == nil {
		// The entries may all have one key, so only those of some length are given room.
		const leastEntry, smallMap = 8, 8
		room := 0
		if len(run) > smallMap*size { // a small map has room for that many in any case
			count, runSize, _ := countRun(run, 0)
			room = min(count, runSize/leastEntry)
		}
		f.maps.make(p, room)
		d.noteOrdinary(*(*unsafe.Pointer)(p), mapBytes)
	}
	d.noteOrdinary(*(*unsafe.Pointer)(p), entryBytes)
	return d.entries.push(), d.onSpine && d.leaveSpine(size)
}

// endEntry adds e to the map at p, and reports false if the library must.
func (d *decoder) endEntry(f *field, p unsafe.Pointer, e *entry, left bool) bool {
	if value := &f.message.fields[1]; value.kind == messageKind && e.valueMessage == nil {
		e.valueMessage = d.take(value.message.shape, value.message.size)
		d.mayLack = d.mayLack || value.message.hasRequired
	}
	ok := f.maps.put(p, e)
	d.entries.pop()
	if left {
		d.returnToSpine()
	}
	return ok
}

// A mapWriting is what an Encoder's visit functions need of the map that it is writing. A closure
// that held it would be an allocation for each map.
type mapWriting struct {
	field     *field
	current   *entry
	at, depth int
}

// mapEntries writes the map f, which is at p.
func (e *Encoder) mapEntries(f *field, p unsafe.Pointer, at, depth int) int {
	outer := e.writing
	e.writing = mapWriting{f, e.entries.push(), at, depth + 1}
	var ok bool
	if e.options.Deterministic {
		ok = e.sortedEntries(p)
	} else {
		ok = f.maps.each(p, e.writing.current, e.visitToWrite)
	}
	at, e.writing = e.writing.at, outer
	e.entries.pop()
	if !ok {
		return giveUp
	}
	return at
}

func (e *Encoder) listEntry() bool {
	e.sorted = append(e.sorted, *e.writing.current)
	return true
}

func (e *Encoder) sortedEntries(p unsafe.Pointer) bool {
	start := len(e.sorted)
	ok := e.writing.field.maps.each(p, e.writing.current, e.visitToList)
	slices.SortFunc(e.sorted[start:], func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), strings.Compare(a.keyString, b.keyString))
	})
	for last := len(e.sorted) - 1; last >= start && ok; last-- {
		*e.writing.current, e.sorted[last] = e.sorted[last], entry{} // the maps inside it may move the rest
		e.sorted = e.sorted[:last]
		ok = e.writeEntry()
	}
	return ok
}

// writeEntry writes the current entry. Its key and its value are sent even if they are zero.
func (e *Encoder) writeEntry() bool {
	w := e.writing
	after := e.top - w.at
	key, value := &w.field.message.fields[0], &w.field.message.fields[1]
	at := e.value(value, unsafe.Add(unsafe.Pointer(w.current), value.offset), w.at, w.depth)
	if at == giveUp {
		return false
	}
	at = e.value(key, unsafe.Add(unsafe.Pointer(w.current), key.offset), at, w.depth)
	if at == giveUp {
		return false
	}
	e.writing.at = e.head(w.field.tag, uint64(e.top-at-after), at)
	return true
}
