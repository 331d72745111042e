package payload

import (
	"encoding/binary"
	"math/rand/v2"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	nonceSize       = 16
	placeholderSize = nonceSize + 4
)

// A nonce starts each placeholder in one skeleton; the payload's number follows.
// It is 128 bits from the runtime's ChaCha8, drawn after the input is fixed, so
// a sender can neither know it nor hit on it.
type nonce [nonceSize]byte

func (n *nonce) renew() {
	binary.LittleEndian.PutUint64(n[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(n[8:], rand.Uint64())
}

func (n *nonce) appendPlaceholder(dst []byte, payload int) []byte {
	return binary.LittleEndian.AppendUint32(append(dst, n[:]...), uint32(payload))
}

// payloadOf returns the number of the payload that value stands for, if any.
func (n *nonce) payloadOf(value []byte) (payload int, ok bool) {
	if len(value) != placeholderSize || nonce(value) != *n {
		return 0, false
	}
	return int(binary.LittleEndian.Uint32(value[nonceSize:])), true
}

// An edit changes a field's length, between a message and its skeleton.
type edit struct {
	prefix, body         int // the offsets of the old length and contents
	oldLength, newLength int
	// payload numbers the payload that the field is, or is enclosing.
	payload int
}

const enclosing = -1

// growth returns how many bytes the field gains.
func (e *edit) growth() int {
	return protowire.SizeBytes(e.newLength) - (e.body - e.prefix + e.oldLength)
}

// maxScratch is the most entries that recycled scratch space keeps.
const maxScratch = 4096

// emptied clears s for reuse, unless an unusual message has made it large.
func emptied[T any](s []T) []T {
	if cap(s) > maxScratch {
		return nil
	}
	clear(s)
	return s[:0]
}
