package codec

import (
	"bytes"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/payload"
)

// A Copier is the codec of a transport that has buffers of its own, as Connect does. Nothing
// goes by reference, so a sent message is free as soon as it has been encoded.
//
// Its methods report false, and do nothing, for a value that the transport's own codec must take.
type Copier struct{ codec *Codec }

// Copier returns a new Copier.
func (e *Engine) Copier() Copier { return Copier{&Codec{Engine: e, role: Copying}} }

func (c Copier) planOf(v any) *payload.Plan {
	p := c.codec.planOf(v)
	if p == nil {
		c.codec.delegated.Add(1)
	}
	return p
}

// Encode appends the encoding of v, which it only reads, to dst.
func (c Copier) Encode(dst *bytes.Buffer, v any) (handled bool, _ error) {
	p := c.planOf(v)
	if p == nil {
		return false, nil
	}
	e := c.codec.Engine
	start := dst.Len()
	if err := e.coder.EncodeTo(dst, v.(proto.Message), p); err != nil {
		return true, err
	}
	data := dst.Bytes()[start:]
	if e.links != nil {
		if method := e.links.senders.take(v); method != nil {
			method.Copied.Add(len(data))
		}
	}
	if e.surveyed != nil {
		e.surveyed.encoded.put(v, e.sizeOf(payload.Unpooled(data), v, p))
	}
	return true, nil
}

// Decode drains src into v, which keeps no reference to src's bytes.
func (c Copier) Decode(src *bytes.Buffer, v any) (handled bool, _ error) {
	p := c.planOf(v)
	if p == nil {
		return false, nil
	}
	return true, c.codec.unmarshal(payload.Unpooled(src.Next(src.Len())), v, p)
}
