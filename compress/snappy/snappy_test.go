package snappy

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"

	"github.com/rebuf/rebuf/compress/internal/compressor"
	"github.com/rebuf/rebuf/compress/internal/compresstest"
	"github.com/rebuf/rebuf/internal/testutil"
)

func chunk(kind byte, body []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(kind)|uint32(len(body))<<8), body...)
}

// dataChunk returns a chunk that stores body, with the checksum of content.
func dataChunk(kind byte, content, body []byte) []byte {
	return chunk(kind, append(binary.LittleEndian.AppendUint32(nil, checksum(0).add(content).masked()), body...))
}

func literal(content []byte) []byte { return dataChunk(chunkUncompressed, content, content) }

func compressed(content []byte) []byte {
	return dataChunk(chunkCompressed, content, s2.EncodeSnappy(nil, content))
}

func stream(chunks ...[]byte) []byte { return append([]byte(identifier), slices.Concat(chunks...)...) }

func TestLibraryAgreesAtEveryLevel(t *testing.T) {
	data := append(compresstest.Text(1, 100<<10), testutil.Pattern(1, 140<<10)...)
	for level := 1; level <= len(levels); level++ {
		c := compresstest.Registered(t, Name, Register(WithLevel(level)))
		got, err := io.ReadAll(snappy.NewReader(bytes.NewReader(compresstest.Compress(t, c, data))))
		if err != nil || !bytes.Equal(got, data) {
			t.Errorf("level %d: the library reads %d bytes, error %v", level, len(got), err)
		}
		var message bytes.Buffer
		compresstest.WriteAll(t, snappy.NewBufferedWriter(&message), data)
		compresstest.WantContent(t, c, message.Bytes(), data)
	}
}

func TestUnusualStreams(t *testing.T) {
	c := compresstest.Registered(t, Name, Register())
	a, full := []byte("a"), testutil.Pattern(1, maxBlock)
	for name, test := range map[string]struct{ message, want []byte }{
		"no bytes":            {},
		"no chunks":           {stream(), nil},
		"empty blocks":        {stream(literal(nil), compressed(nil), literal(a)), a},
		"skippable chunks":    {stream(chunk(0x80, full), literal(a), chunk(0xfd, nil), chunk(0xfe, a)), a},
		"repeated identifier": {stream(stream(literal(a)), stream()), a},
		"block that grew":     {stream(compressed(full)), full},
	} {
		t.Run(name, func(t *testing.T) { compresstest.WantContent(t, c, test.message, test.want) })
	}
}

func TestInvalidStreams(t *testing.T) {
	c := compresstest.Registered(t, Name, Register())
	a, b, long := []byte("a"), []byte("b"), make([]byte, maxBlock+1)
	for name, test := range map[string]struct {
		message []byte
		want    string
	}{
		"no identifier":          {literal(a), "framing format"},
		"bare block":             {s2.EncodeSnappy(nil, long), "framing format"},
		"S2":                     {chunk(chunkIdentifier, []byte("S2sTwO")), "framing format"},
		"long identifier":        {chunk(chunkIdentifier, []byte("sNaPpY!")), "framing format"},
		"reserved type":          {stream(chunk(0x7f, nil)), "reserved chunk type"},
		"no checksum":            {stream(chunk(chunkUncompressed, a)), "chunk length"},
		"long literal":           {stream(literal(long)), "chunk length"},
		"long compressed chunk":  {stream(chunk(chunkCompressed, make([]byte, 1<<20))), "chunk length"},
		"long block":             {stream(compressed(long)), "corrupt block"},
		"no block":               {stream(dataChunk(chunkCompressed, nil, nil)), "corrupt block"},
		"wrong literal":          {stream(dataChunk(chunkUncompressed, a, b)), "checksum"},
		"wrong empty literal":    {stream(dataChunk(chunkUncompressed, a, nil)), "checksum"},
		"wrong block":            {stream(dataChunk(chunkCompressed, a, s2.EncodeSnappy(nil, b))), "checksum"},
		"cut in a skipped chunk": {stream(chunk(0x80, long))[:100], "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) { compresstest.WantError(t, c, test.message, test.want) })
	}
}

func TestLyingBlockAllocatesNothingForItsLength(t *testing.T) {
	c := compresstest.Registered(t, Name, Register())
	message := stream(dataChunk(chunkCompressed, nil, binary.AppendUvarint(nil, 256<<20)))
	if got := compresstest.Allocated(func() { compresstest.WantError(t, c, message, "corrupt block") }); got > 1<<20 {
		t.Errorf("allocated %d bytes", got)
	}
}

func TestFootprints(t *testing.T) {
	compresstest.CheckFootprints(t, compressor.Format{NewEncoder: config{level: 1}.newEncoder, NewDecoder: newDecoder})
}
