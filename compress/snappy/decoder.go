package snappy

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/s2"

	"github.com/rebuf/rebuf/compress/internal/compressor"
)

var (
	errNoIdentifier = errors.New("not a Snappy stream in the framing format")
	errChecksum     = errors.New("checksum mismatch")
	errCorruptBlock = errors.New("corrupt block")
)

// A decoder's memory is fixed, since the format bounds a block. It passes
// uncompressed chunks straight from the source to the caller.
type decoder struct {
	src        *bufio.Reader
	identified bool
	wantSum    uint32 // of the current chunk

	// In a compressed chunk, unread is the part of decoded that Read has yet to
	// return.
	unread []byte
	// In an uncompressed chunk, literal counts the bytes still in src, and sum
	// covers those before them.
	literal int
	sum     checksum

	encoded [maxEncodedBlock]byte
	decoded [maxBlock]byte
}

func newDecoder() (compressor.Decoder, error) { return new(decoder), nil }

func (*decoder) Footprint() int { return footprint }

func (d *decoder) Reset(src *bufio.Reader) error {
	d.src, d.identified, d.unread, d.literal = src, false, nil, 0
	return nil
}

func (d *decoder) Read(p []byte) (int, error) {
	for len(d.unread) == 0 {
		if d.literal > 0 {
			return d.readLiteral(p)
		}
		if err := d.nextChunk(); err != nil {
			return 0, err
		}
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func (d *decoder) readLiteral(p []byte) (int, error) {
	n, err := io.ReadFull(d.src, p[:min(len(p), d.literal)])
	if err != nil {
		return n, compressor.MidStream(err)
	}
	d.sum = d.sum.add(p[:n])
	if d.literal -= n; d.literal == 0 {
		return n, d.verify(d.sum)
	}
	return n, nil
}

// nextChunk starts on a chunk, or returns io.EOF if the source ends before one.
func (d *decoder) nextChunk() error {
	header := d.encoded[:headerSize]
	if _, err := io.ReadFull(d.src, header); err != nil {
		return err
	}
	kind, length := header[0], int(binary.LittleEndian.Uint32(header)>>8)
	switch {
	case kind == chunkIdentifier:
		return d.readIdentifier(length)
	case !d.identified:
		return errNoIdentifier
	case kind == chunkCompressed:
		return d.readCompressed(length)
	case kind == chunkUncompressed:
		return d.startLiteral(length)
	case kind >= firstSkippable:
		_, err := d.src.Discard(length)
		return compressor.MidStream(err)
	default:
		return fmt.Errorf("reserved chunk type %#02x", kind)
	}
}

func (d *decoder) readIdentifier(length int) error {
	const want = len(identifier) - headerSize
	if length != want {
		return errNoIdentifier
	}
	body, err := d.read(want)
	if err != nil {
		return err
	}
	if string(body) != identifier[headerSize:] {
		return errNoIdentifier
	}
	d.identified = true
	return nil
}

func (d *decoder) readCompressed(length int) error {
	size, err := d.readChecksum(length, maxEncodedBlock)
	if err != nil {
		return err
	}
	body, err := d.read(size)
	if err != nil {
		return err
	}
	// Decode would allocate whatever the block declares.
	if declared, err := s2.DecodedLen(body); err != nil || declared > maxBlock {
		return errCorruptBlock
	}
	if d.unread, err = s2.Decode(d.decoded[:], body); err != nil {
		return errCorruptBlock
	}
	return d.verify(checksum(0).add(d.unread))
}

func (d *decoder) startLiteral(length int) error {
	size, err := d.readChecksum(length, maxBlock)
	if err != nil {
		return err
	}
	if d.literal, d.sum = size, 0; size == 0 {
		return d.verify(d.sum)
	}
	return nil
}

// readChecksum starts on a data chunk of the given length. It returns the size
// of the block that follows, which is at most limit.
func (d *decoder) readChecksum(length, limit int) (int, error) {
	size := length - checksumSize
	if size < 0 || size > limit {
		return 0, fmt.Errorf("invalid chunk length %d", length)
	}
	stored, err := d.read(checksumSize)
	if err != nil {
		return 0, err
	}
	d.wantSum = binary.LittleEndian.Uint32(stored)
	return size, nil
}

func (d *decoder) verify(sum checksum) error {
	if sum.masked() != d.wantSum {
		return errChecksum
	}
	return nil
}

// read returns the next n bytes of a chunk, which are valid until the next call.
func (d *decoder) read(n int) ([]byte, error) {
	_, err := io.ReadFull(d.src, d.encoded[:n])
	return d.encoded[:n], compressor.MidStream(err)
}
