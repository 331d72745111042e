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
		f.makeMap(p, room)
		d.noteOrdinary(*(*unsafe.Pointer)(p), mapBytes)
	}
	d.noteOrdinary(*(*unsafe.Pointer)(p), entryBytes)
	return d.entries.push(), d.onSpine && d.leaveSpine(size)
}

// endEntry adds e to the map at p, and reports false if the library must.
func (d *decoder) endEntry(f *field, p unsafe.Pointer, e *entry, left bool) bool {
	if value := &f.message.fields[1]; value.kind == messageKind && e.valueMessage == nil {
		e.valueMessage = d.take(value.messageShape, value.messageShape.size)
		d.mayLack = d.mayLack || value.message.hasRequired
	}
	ok := f.putEntry(p, e)
	d.entries.pop()
	d.returnToSpine(left)
	return ok
}

// mapEntries writes the map f, which is at p. Keys and values are sent even if they are zero.
func (e *Encoder) mapEntries(f *field, p unsafe.Pointer, at, depth int) int {
	current, key, value := e.entries.push(), &f.message.fields[0], &f.message.fields[1]
	defer e.entries.pop()
	write := func() bool {
		after := e.top - at
		at = e.value(value, current.at(value), at, depth+1)
		if at != giveUp {
			at = e.value(key, current.at(key), at, depth+1)
		}
		if at != giveUp {
			at = e.head(f.tag, uint64(e.top-at-after), at)
		}
		return at != giveUp
	}
	var ok bool
	if e.options.Deterministic {
		ok = e.eachEntryBackward(f, p, current, write)
	} else {
		ok = f.eachEntry(p, current, write)
	}
	if !ok {
		return giveUp
	}
	return at
}

// eachEntryBackward is f.eachEntry, from the greatest key to the least.
func (e *Encoder) eachEntryBackward(f *field, p unsafe.Pointer, current *entry, visit func() bool) bool {
	start := len(e.sorted)
	ok := f.eachEntry(p, current, func() bool {
		e.sorted = append(e.sorted, *current)
		return true
	})
	slices.SortFunc(e.sorted[start:], func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), strings.Compare(a.keyString, b.keyString))
	})
	for last := len(e.sorted) - 1; last >= start && ok; last-- {
		*current, e.sorted[last] = e.sorted[last], entry{} // the maps inside it may move the rest
		e.sorted = e.sorted[:last]
		ok = visit()
	}
	return ok
}
