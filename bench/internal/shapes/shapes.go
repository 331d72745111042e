// Package shapes makes the messages that codecs are measured on.
package shapes

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
)

// A Shape is a kind of message.
type Shape struct {
	Name string
	// Make returns several messages of one type, which a trial takes in turn.
	Make func() []proto.Message
	// OnePiece means that a message arrives whole, and not in gRPC's frames of 16 KiB.
	OnePiece bool
	// Twin returns a message of the same wire format from vtprotobuf's pool. It may be nil.
	Twin func() Twin
	// Readable means that package reading knows the messages or their twins.
	Readable bool
	// Build makes a message as a handler would, field by field, from one that stands for its storage.
	// It uses new and make if the scope is nil. It may be nil.
	Build func(*rebuf.Scope, proto.Message) proto.Message
}

// A Twin is a message with vtprotobuf's methods.
type Twin interface {
	proto.Message
	UnmarshalVT(data []byte) error
	SizeVT() int
	MarshalToSizedBufferVT(buf []byte) (int, error)
	ReturnToVTPool()
}

// All returns every shape.
func All() []Shape { return slices.Concat(Real, Resources, Awkward) }

// Names returns the names of the given shapes.
func Names(shapes []Shape) (names []string) {
	for _, s := range shapes {
		names = append(names, s.Name)
	}
	return names
}

// Find returns the named shape.
func Find(name string) (Shape, error) {
	for _, s := range All() {
		if s.Name == name {
			return s, nil
		}
	}
	return Shape{}, fmt.Errorf("unknown shape %q", name)
}
