package snappy

import (
	"encoding/binary"
	"io"

	"github.com/rebuf/rebuf/compress/internal/compressor"
)

// An encoder compresses whole blocks where they lie in the caller's memory, and
// copies only those that span two Writes.
type encoder struct {
	encodeBlock blockEncoder
	dst         io.Writer
	identified  bool
	// pending[:n] is the start of the next block.
	n       int
	pending [maxBlock]byte
	encoded [maxEncodedBlock]byte
	header  [len(identifier) + headerSize + checksumSize]byte
}

func (c config) newEncoder() (compressor.Encoder, error) {
	return &encoder{encodeBlock: levels[c.level-1]}, nil
}

func (*encoder) Footprint() int { return footprint }

func (e *encoder) Reset(dst io.Writer) { e.dst, e.identified, e.n = dst, false, 0 }

func (e *encoder) Write(p []byte) (int, error) {
	total := len(p)
	for len(p) >= maxBlock-e.n {
		block, rest := p[:maxBlock-e.n], p[maxBlock-e.n:]
		if e.n > 0 {
			copy(e.pending[e.n:], block)
			block, e.n = e.pending[:], 0
		}
		if err := e.writeChunk(block); err != nil {
			return total - len(p), err
		}
		p = rest
	}
	e.n += copy(e.pending[e.n:], p)
	return total, nil
}

func (e *encoder) Close() error {
	if e.n == 0 {
		return nil
	}
	return e.writeChunk(e.pending[:e.n])
}

func (e *encoder) writeChunk(block []byte) error {
	kind, body := uint32(chunkCompressed), e.encodeBlock(e.encoded[:], block)
	// A saving of under an eighth is not worth the receiver's time.
	if len(body) >= len(block)-len(block)/8 {
		kind, body = chunkUncompressed, block
	}
	header := e.header[:0]
	if !e.identified {
		header, e.identified = append(header, identifier...), true
	}
	header = binary.LittleEndian.AppendUint32(header, kind|uint32(checksumSize+len(body))<<8)
	header = binary.LittleEndian.AppendUint32(header, checksum(0).add(block).masked())
	if _, err := e.dst.Write(header); err != nil {
		return err
	}
	_, err := e.dst.Write(body)
	return err
}
