package payload

import (
	"fmt"

	"google.golang.org/protobuf/proto"
)

// These are the methods that vtprotobuf generates.
type (
	vtMarshaler interface {
		SizeVT() int
		MarshalToSizedBufferVT(dst []byte) (int, error)
	}
	vtUnmarshaler interface{ UnmarshalVT(data []byte) error }
	vtAliaser     interface{ UnmarshalVTUnsafe(data []byte) error }
)

// size measures m. With warm set, it trusts the sizes cached in m's parts.
func (p *Plan) size(m proto.Message, warm bool) int {
	if p.vtMarshal {
		return m.(vtMarshaler).SizeVT()
	}
	return proto.MarshalOptions{UseCachedSize: warm}.Size(m)
}

// marshal encodes m, just measured as len(dst) bytes. The result starts where
// dst does unless m has changed since.
func (p *Plan) marshal(dst []byte, m proto.Message) ([]byte, error) {
	if p.vtMarshal {
		return marshalVT(dst, m.(vtMarshaler))
	}
	return proto.MarshalOptions{UseCachedSize: true, AllowPartial: !p.mayLack}.MarshalAppend(dst[:0], m)
}

// marshalVT guards against a message that changes meanwhile. The generated code
// fills dst from the end, and then may skip bytes or run off the front.
func marshalVT(dst []byte, m vtMarshaler) (data []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("rebuf: encoding %T, which may have changed meanwhile: %v", m, cause)
		}
	}()
	clear(dst)
	n, err := m.MarshalToSizedBufferVT(dst)
	return dst[len(dst)-n:], err
}

// unmarshal resets m and decodes into it. It keeps no reference to data.
func (p *Plan) unmarshal(data []byte, m proto.Message) error {
	if p.vtUnmarshal {
		proto.Reset(m) // not ResetVT, which keeps old slices and overwrites them
		return m.(vtUnmarshaler).UnmarshalVT(data)
	}
	return proto.Unmarshal(data, m)
}
