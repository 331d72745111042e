package compress_test

import (
	"bytes"
	"compress/flate"
	stdgzip "compress/gzip"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/gzip"
	"github.com/rebuf/rebuf/compress/internal/compresstest"
	"github.com/rebuf/rebuf/compress/snappy"
	"github.com/rebuf/rebuf/compress/zstd"
	"github.com/rebuf/rebuf/internal/testutil"
)

// A part is a gzip member, a zstd frame or a snappy chunk. A message may end after any part.
type part struct{ wire, content []byte }

// checkEveryCut joins the parts, and cuts the result at every offset. A cut between two
// parts must give the contents so far, and any other cut must be reported as truncation.
// If there is a reference decoder, it must accept the same cuts.
func checkEveryCut(t *testing.T, c encoding.Compressor, parts []part, reference func([]byte) error) {
	t.Helper()
	var message, content []byte
	for index, p := range parts {
		content = append(content, p.content...)
		for offset, b := range p.wire {
			message = append(message, b)
			whole := offset == len(p.wire)-1
			if reference != nil && (reference(message) == nil) != whole {
				t.Fatalf("part %d, cut after %d of %d bytes: the reference returns %v", index, offset+1, len(p.wire), reference(message))
			}
			for _, src := range []io.Reader{bytes.NewReader(message), iotest.DataErrReader(iotest.OneByteReader(bytes.NewReader(message)))} {
				got, err := compresstest.Decompress(c, src, 1<<20)
				if whole && (err != nil || !bytes.Equal(got, content)) || !whole && !errors.Is(err, io.ErrUnexpectedEOF) {
					t.Fatalf("part %d, cut after %d of %d bytes: got %d bytes and error %v", index, offset+1, len(p.wire), len(got), err)
				}
			}
		}
	}
}

// These flags select the optional fields of a gzip header.
const (
	gzipHeaderCRC = 2 << iota
	gzipExtra
	gzipName
	gzipComment
)

// gzipMember writes its own header, because no gzip writer at hand adds a header CRC.
func gzipMember(t *testing.T, flags byte, level int, content []byte) part {
	t.Helper()
	header := []byte{0x1f, 0x8b, 8, flags, 0, 0, 0, 0, 0, 3}
	if flags&gzipExtra != 0 {
		header = append(header, "\x05\x00extra"...)
	}
	if flags&gzipName != 0 {
		header = append(header, "name\x00"...)
	}
	if flags&gzipComment != 0 {
		header = append(header, "comment\x00"...)
	}
	if flags&gzipHeaderCRC != 0 {
		header = binary.LittleEndian.AppendUint16(header, uint16(crc32.ChecksumIEEE(header)))
	}
	wire := bytes.NewBuffer(header)
	w, err := flate.NewWriter(wire, level)
	if err != nil {
		t.Fatal(err)
	}
	compresstest.WriteAll(t, w, content)
	trailer := uint64(len(content))<<32 | uint64(crc32.ChecksumIEEE(content))
	return part{binary.LittleEndian.AppendUint64(wire.Bytes(), trailer), content}
}

func TestGzipCutAnywhere(t *testing.T) {
	c := compresstest.Registered(t, gzip.Name, gzip.Register())
	standard := func(message []byte) error {
		r, err := stdgzip.NewReader(bytes.NewReader(message))
		if err == nil {
			_, err = io.Copy(io.Discard, r)
		}
		return err
	}
	for flags := byte(0); flags < 2*gzipComment; flags += gzipHeaderCRC {
		checkEveryCut(t, c, []part{
			gzipMember(t, flags, flate.BestCompression, compresstest.Text(1, 300)),
			gzipMember(t, flags, flate.BestCompression, nil),
			gzipMember(t, flags, flate.NoCompression, []byte("stored")),
			gzipMember(t, flags, flate.BestCompression, []byte("last, last, last")),
		}, standard)
	}
}

func TestZstdCutAnywhere(t *testing.T) {
	const magic = "\x28\xb5\x2f\xfd"
	c := compresstest.Registered(t, zstd.Name, zstd.Register())
	compressed := func(content []byte) part { return part{compresstest.Compress(t, c, content), content} }
	parts := []part{
		{wire: []byte("\x50\x2a\x4d\x18\x19\x00\x00\x00longer than any header is")}, // skippable
		compressed(compresstest.Text(1, 300)),
		{wire: []byte("\x5f\x2a\x4d\x18\x00\x00\x00\x00")}, // skippable, and empty
		compressed(testutil.Pattern(1, 40)),
		// This frame has no checksum or size, and holds a raw block and a run-length block.
		{[]byte(magic + "\x00\x00" + "\x18\x00\x00raw" + "\x23\x00\x00x"), []byte("rawxxxx")},
		// This frame is a single segment without content.
		{wire: []byte(magic + "\x20\x00" + "\x01\x00\x00")},
		// This frame has the longest header, with a dictionary ID of zero and an eight-byte size.
		{[]byte(magic + "\xc3\x00" + "\x00\x00\x00\x00" + "\x02\x00\x00\x00\x00\x00\x00\x00" + "\x11\x00\x00ok"), []byte("ok")},
	}
	// The last frame outgrows its first window, so the decoder starts it again.
	checkEveryCut(t, c, slices.Concat(parts, parts, []part{compressed(make([]byte, 400<<10))}), nil)
}

func TestSnappyCutAnywhere(t *testing.T) {
	const identifier = "\xff\x06\x00\x00sNaPpY"
	c := compresstest.Registered(t, snappy.Name, snappy.Register())
	chunk := func(content []byte) part {
		return part{compresstest.Compress(t, c, content)[len(identifier):], content}
	}
	parts := []part{
		{wire: []byte(identifier)},
		chunk(bytes.Repeat([]byte("compressed "), 30)),
		{wire: []byte("\x80\x07\x00\x00skipped")},
		chunk(testutil.Pattern(1, 40)),
		{wire: []byte("\xfe\x00\x00\x00")},                 // empty padding
		{wire: []byte("\x01\x04\x00\x00\xd8\xea\x82\xa2")}, // uncompressed, and empty
	}
	checkEveryCut(t, c, slices.Concat(parts, parts), nil)
}
