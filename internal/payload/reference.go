package payload

import (
	"bytes"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/block"
)

// This file and shadow.go send payloads by reference for the messages that no table can
// encode: dynamic ones, and those that have extensions.

// bytesPerLook is how many bytes can be copied in the time that reflection
// takes to look at one value.
const bytesPerLook = 1024

// An encoder is the scratch space for sending one message's payloads by reference.
type encoder struct {
	*Coder
	total       int
	sizesCached bool
	budget      int // how many more values to look at

	nonce        nonce
	placeholders []byte
	// payloads are references that the encoder owns until it returns them.
	payloads    mem.BufferSlice
	sharedBytes int

	skeleton []byte
	next     int // the offset of the first placeholder that has no edit yet
	placed   int
	edits    []edit
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// encodeByReference returns pieces that include m's frozen payloads. It returns
// nil if copying is the better way, and on an error, which copying will report.
func (c *Coder) encodeByReference(m proto.Message, p *Plan, size int) (_ mem.BufferSlice, shared int) {
	// Reflection panics if another goroutine shortens a list meanwhile. That is the
	// program's fault, but the library would at worst return an error.
	defer func() { _ = recover() }()
	budget := 64 + size/bytesPerLook
	enc := encoders.Get().(*encoder)
	defer enc.recycle()
	enc.Coder, enc.total, enc.budget = c, size, budget
	enc.sizesCached = !p.dynamic && !p.vtMarshal
	shadow := enc.shadow(m.ProtoReflect(), p)
	// What is not shared gets copied twice, so it has to be the smaller part.
	if shadow == nil || enc.sharedBytes < size/2 {
		return nil, 0
	}
	buf := c.heap.Get(p.size(shadow.Interface(), true))
	defer c.heap.Put(buf)
	skeleton, err := p.marshal(*buf, shadow.Interface())
	if err != nil {
		return nil, 0
	}
	enc.skeleton = skeleton
	enc.seekPlaceholder(0)
	growth, ok := enc.measure(0, len(enc.skeleton))
	if !ok || enc.placed != len(enc.payloads) {
		return nil, 0
	}
	return enc.cut(len(enc.skeleton) + growth - enc.sharedBytes), enc.sharedBytes
}

func (e *encoder) recycle() {
	e.payloads.Free()
	*e = encoder{placeholders: emptied(e.placeholders), payloads: emptied(e.payloads), edits: emptied(e.edits)}
	encoders.Put(e)
}

// share takes a reference to data if it is a frozen payload, and returns its
// placeholder, which lasts as long as the encoder.
func (e *encoder) share(data []byte) []byte {
	if len(data) < e.shareThreshold {
		return nil
	}
	piece := e.heap.Find(data).Piece()
	if piece == nil {
		return nil
	}
	if len(e.payloads) == 0 {
		e.nonce.renew()
	}
	e.placeholders = e.nonce.appendPlaceholder(e.placeholders, len(e.payloads))
	e.payloads = append(e.payloads, piece)
	e.sharedBytes += len(data)
	return e.placeholders[len(e.placeholders)-placeholderSize:]
}

func (e *encoder) seekPlaceholder(from int) {
	if i := bytes.Index(e.skeleton[from:], e.nonce[:]); i >= 0 {
		e.next = from + i
	} else {
		e.next = len(e.skeleton)
	}
}

// measure records the edits for the message in skeleton[at:end], and returns
// how many bytes its payloads add. A field with a placeholder inside either is
// that placeholder or is a message.
func (e *encoder) measure(at, end int) (growth int, ok bool) {
	for e.next < end {
		number, kind, tagSize := protowire.ConsumeTag(e.skeleton[at:end])
		if tagSize < 0 {
			return 0, false
		}
		prefix := at + tagSize
		valueSize := protowire.ConsumeFieldValue(number, kind, e.skeleton[prefix:end])
		if valueSize < 0 {
			return 0, false
		}
		at = prefix + valueSize
		if at <= e.next {
			continue
		}
		contents, _ := protowire.ConsumeBytes(e.skeleton[prefix:at])
		index, body := len(e.edits), at-len(contents)
		e.edits = append(e.edits, edit{prefix, body, len(contents), len(contents), enclosing})
		if payload, ok := e.nonce.payloadOf(contents); ok {
			e.edits[index].payload, e.edits[index].newLength = payload, e.payloads[payload].Len()
			e.placed++
			e.seekPlaceholder(at)
		} else if inner, ok := e.measure(body, at); ok {
			e.edits[index].newLength += inner
		} else {
			return 0, false
		}
		growth += e.edits[index].growth()
	}
	return growth, true
}

// cut writes all but the payloads, which comes to size bytes, to one buffer. It
// returns views of that buffer with the payloads between them.
func (e *encoder) cut(size int) mem.BufferSlice {
	buf := e.heap.Get(max(size, block.MinPiece))
	rest := e.heap.Piece(buf, size) // the part of buf that is in no view yet

	pieces := make(mem.BufferSlice, 0, 2*len(e.payloads)+1)
	written, read, viewed := (*buf)[:0:size], 0, 0
	for _, edit := range e.edits {
		written = append(written, e.skeleton[read:edit.prefix]...)
		written = protowire.AppendVarint(written, uint64(edit.newLength))
		read = edit.body
		if edit.payload != enclosing {
			payload := e.payloads[edit.payload]
			payload.Ref()
			var view mem.Buffer
			view, rest = mem.SplitUnsafe(rest, len(written)-viewed)
			pieces = append(pieces, view, payload)
			read, viewed = read+placeholderSize, len(written)
		}
	}
	written = append(written, e.skeleton[read:]...)
	if len(written) != size {
		panic("rebuf: internal error: a skeleton's length was miscounted")
	}
	if viewed < size {
		return append(pieces, rest)
	}
	rest.Free()
	return pieces
}
