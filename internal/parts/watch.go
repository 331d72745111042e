package parts

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"weak"

	"google.golang.org/protobuf/proto"
)

// tinySize is the size below which the runtime packs objects that have no pointers into
// batches, where any member keeps the others alive.
const tinySize = 16

// Watch returns weak pointers to up to limit of the parts of m that a message scope would lend.
// M is generated, in ordinary memory, and not yet shared. Payloads has the first byte of each
// bytes field to leave out. A tiny part that is chosen moves to an allocation of its own.
//
// The choice is random, but even among fields, so that a long list cannot crowd out a header.
func Watch(m proto.Message, payloads map[*byte]bool, limit int) []weak.Pointer[byte] {
	finder := partFinder{payloads: payloads, limit: limit, byField: make(map[field]*partSample)}
	w := walker{visit: finder.offer}
	w.walkRoot(m)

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

// A partFinder samples the parts of a message.
type partFinder struct {
	payloads map[*byte]bool
	limit    int
	byField  map[field]*partSample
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

func (f *partFinder) offer(part reflect.Value, at field) (enter bool) {
	isStuck := !part.CanSet() && isTiny(part) // a map's value cannot be moved
	if !at.lent || at.owner == nil || isStuck || f.payloads[firstByte(part)] {
		return at.lent
	}
	sample := f.byField[at]
	if sample == nil {
		sample = new(partSample)
		f.byField[at] = sample
	}
	sample.seen++
	if len(sample.chosen) < f.limit {
		sample.chosen = append(sample.chosen, part)
	} else if i := rand.IntN(sample.seen); i < f.limit {
		sample.chosen[i] = part
	}
	return true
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
