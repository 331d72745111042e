package core

import (
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// NoteBytesFields is for a message that a call of m has received, and might have borrowed. It
// lets a test's checker tell a method whose data was too small from one that receives none.
func NoteBytesFields(heap *block.Heap, m *scope.Method, message any) {
	if heap.Watcher() == nil || m.ReceivedBytesFields.Load() || table.Of(message) == nil {
		return
	}
	table.Of(message).EachPart(message.(proto.Message), func(_ uintptr, _ int, kind table.PartKind) bool {
		if kind == table.BytesPart {
			m.ReceivedBytesFields.Store(true)
		}
		return kind != table.BytesPart
	})
}
