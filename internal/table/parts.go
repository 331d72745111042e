package table

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"weak"

	"google.golang.org/protobuf/proto"
)

// tinySize is the size below which the runtime packs objects that have no pointers into
// batches, where any member keeps the others alive.
const tinySize = 16

// WatchParts returns weak pointers to up to limit of the parts of m that an Arena would hold.
// M is generated, in ordinary memory, and not yet shared. Payloads has the first byte of each
// bytes field to leave out. A tiny part that is chosen moves to an allocation of its own.
//
// The choice is random, but even among fields, so that a long list cannot crowd out a header.
func WatchParts(m proto.Message, payloads map[*byte]bool, limit int) []weak.Pointer[byte] {
	finder := partFinder{payloads: payloads, limit: limit, byField: make(map[partField]*partSample)}
	finder.visitStruct(reflect.ValueOf(m).Elem())

	samples := slices.Collect(maps.Values(finder.byField))
	rand.Shuffle(len(samples), reflect.Swapper(samples))
	var parts []weak.Pointer[byte]
	for len(samples) > 0 && len(parts) < limit {
		for _, sample := range samples[:min(len(samples), limit-len(parts))] {
			parts = append(parts, watchPart(sample.draw()))
		}
		samples = slices.DeleteFunc(samples, func(s *partSample) bool { return len(s.chosen) == 0 })
	}
	return parts
}

// A partFinder walks a message. A part is the pointer, slice or interface that leads to it.
type partFinder struct {
	payloads map[*byte]bool
	limit    int
	byField  map[partField]*partSample
}

// A partField is a struct's field. Depth tells a list from its elements.
type partField struct {
	owner        reflect.Type
	index, depth int
}

// A partSample is a uniform sample of one field's parts.
type partSample struct {
	chosen []reflect.Value
	seen   int
}

// draw removes one of the chosen parts, at random.
func (s *partSample) draw() reflect.Value {
	i := rand.IntN(len(s.chosen))
	part := s.chosen[i]
	s.chosen = slices.Delete(s.chosen, i, i+1)
	return part
}

func (f *partFinder) visitStruct(s reflect.Value) {
	for i := range s.NumField() {
		field := s.Field(i)
		if isPlain(field.Kind()) || field.IsZero() || !isLent(s.Type().Field(i).Tag) {
			continue
		}
		// The opaque API's fields are not exported, and so cannot be set as they are.
		settable := reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
		f.visit(settable, partField{owner: s.Type(), index: i})
	}
}

// isLent reports false for unknown fields, extensions, groups and the library's own state.
func isLent(tag reflect.StructTag) bool {
	encoding, isField := tag.Lookup("protobuf")
	return isField && !strings.HasPrefix(encoding, "group,") || tag.Get("protobuf_oneof") != ""
}

func (f *partFinder) visit(v reflect.Value, field partField) {
	inner := field
	inner.depth++
	switch v.Kind() {
	case reflect.Struct:
		f.visitStruct(v)
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			f.offer(v, field)
			f.visit(targetOf(v).Elem(), inner)
		}
	case reflect.Slice:
		if v.Len() == 0 { // it has no memory of its own
			return
		}
		f.offer(v, field)
		if !isPlain(v.Type().Elem().Kind()) {
			for i := range v.Len() {
				f.visit(v.Index(i), inner)
			}
		}
	case reflect.Map: // whose values are lent, though it is not
		for entries := v.MapRange(); entries.Next(); {
			f.visit(entries.Value(), inner)
		}
	}
}

func (f *partFinder) offer(part reflect.Value, field partField) {
	isStuck := !part.CanSet() && isTiny(part) // a map's value cannot be moved
	if isStuck || f.payloads[firstByte(part)] {
		return
	}
	sample := f.byField[field]
	if sample == nil {
		sample = new(partSample)
		f.byField[field] = sample
	}
	sample.seen++
	if len(sample.chosen) < f.limit {
		sample.chosen = append(sample.chosen, part)
	} else if i := rand.IntN(sample.seen); i < f.limit {
		sample.chosen[i] = part
	}
}

func watchPart(part reflect.Value) weak.Pointer[byte] {
	if isTiny(part) {
		element := targetOf(part).Type().Elem()
		count := (tinySize + int(element.Size()) - 1) / int(element.Size())
		array := reflect.MakeSlice(reflect.SliceOf(element), count, count)
		if part.Kind() == reflect.Slice {
			length := reflect.Copy(array, part)
			part.Set(array.Slice3(0, length, length))
		} else {
			array.Index(0).Set(targetOf(part).Elem())
			part.Set(array.Index(0).Addr())
		}
	}
	return weak.Make(firstByte(part))
}

// targetOf returns the pointer in a oneof's interface, and any other part as it is.
func targetOf(part reflect.Value) reflect.Value {
	if part.Kind() == reflect.Interface {
		return part.Elem()
	}
	return part
}

func firstByte(part reflect.Value) *byte { return (*byte)(targetOf(part).UnsafePointer()) }

// isTiny reports whether a part may be in one of the runtime's batches.
func isTiny(part reflect.Value) bool {
	target, count := targetOf(part), 1
	if target.Kind() == reflect.Slice {
		count = target.Len()
	}
	element := target.Type().Elem()
	if element.Kind() == reflect.Struct && element.NumField() == 1 { // a oneof's wrapper
		element = element.Field(0).Type
	}
	return isPlain(element.Kind()) && element.Kind() != reflect.String && count*int(element.Size()) < tinySize
}

// isPlain reports whether values of a kind are numbers, bools or strings, which lead to no part.
func isPlain(kind reflect.Kind) bool { return kind <= reflect.Float64 || kind == reflect.String }
