package snappy

import (
	"hash/crc32"
	"math/bits"
)

// A stream is a series of chunks, each with a header of one byte for its type and
// three for its length. A data chunk holds a checksum and one block.
const (
	chunkCompressed   = 0x00
	chunkUncompressed = 0x01
	firstSkippable    = 0x80
	chunkIdentifier   = 0xff

	headerSize   = 4
	checksumSize = 4

	// identifier is the whole of the chunk that opens a stream.
	identifier = "\xff\x06\x00\x00sNaPpY"

	maxBlock = 64 << 10
	// maxEncodedBlock is the most that the reference encoder makes of a block.
	maxEncodedBlock = 32 + maxBlock + maxBlock/6

	// footprint covers an encoder or a decoder: a block in both forms.
	footprint = maxBlock + maxEncodedBlock + 32<<10
)

// A checksum is the running CRC-32C of a block's uncompressed bytes.
type checksum uint32

func (c checksum) add(data []byte) checksum {
	return checksum(crc32.Update(uint32(c), crc32.MakeTable(crc32.Castagnoli), data))
}

// masked returns the checksum as a chunk stores it.
func (c checksum) masked() uint32 { return bits.RotateLeft32(uint32(c), -15) + 0xa282ead8 }
