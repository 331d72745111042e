package testutil

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// These build protobuf encodings by hand, for input that no encoder would write.

// Tag returns a field's tag.
func Tag(number protowire.Number, kind protowire.Type) []byte {
	return protowire.AppendTag(nil, number, kind)
}

// Field returns a field that has a length.
func Field(number protowire.Number, contents ...[]byte) []byte {
	return protowire.AppendBytes(Tag(number, protowire.BytesType), slices.Concat(contents...))
}

// Varint returns a field that is a varint.
func Varint(number protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(Tag(number, protowire.VarintType), n)
}

// Group returns a field that is a group.
func Group(number protowire.Number, contents ...[]byte) []byte {
	return slices.Concat(Tag(number, protowire.StartGroupType), slices.Concat(contents...), Tag(number, protowire.EndGroupType))
}

// Nest puts inner under depth levels of one field, in linear time.
func Nest(number protowire.Number, depth int, inner []byte) []byte {
	levels := [][]byte{inner}
	for size := len(inner); len(levels) <= depth; size += len(levels[len(levels)-1]) {
		levels = append(levels, protowire.AppendVarint(Tag(number, protowire.BytesType), uint64(size)))
	}
	slices.Reverse(levels)
	return slices.Concat(levels...)
}
