package codec

import "google.golang.org/protobuf/proto"

// These are the calls that do the actual encoding and decoding.

// cachedSizes reuses the sizes that measuring a message left in it.
var cachedSizes = proto.MarshalOptions{UseCachedSize: true}

// size measures m. With warm set, it trusts the sizes cached in m's parts.
func (e *Engine) size(m proto.Message, _ *plan, warm bool) int {
	return proto.MarshalOptions{UseCachedSize: warm}.Size(m)
}

// marshal encodes m, just measured as len(dst) bytes. The result starts where
// dst does unless m has changed since.
func (e *Engine) marshal(dst []byte, m proto.Message, _ *plan) ([]byte, error) {
	return cachedSizes.MarshalAppend(dst[:0], m)
}

// unmarshal resets m and decodes into it. It keeps no reference to data.
func (e *Engine) unmarshal(data []byte, m proto.Message, _ *plan) error {
	return proto.Unmarshal(data, m)
}
