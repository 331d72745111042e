package gzip

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"testing"

	"github.com/rebuf/rebuf/compress/internal/compressor"
	"github.com/rebuf/rebuf/compress/internal/compresstest"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestStandardLibraryAgreesAtEveryLevel(t *testing.T) {
	data := append(compresstest.Text(1, 100<<10), testutil.Pattern(1, 70<<10)...)
	for level := gzip.DefaultCompression; level <= gzip.BestCompression; level++ {
		c := compresstest.Registered(t, Name, Register(WithLevel(level)))
		r, err := gzip.NewReader(bytes.NewReader(compresstest.Compress(t, c, data)))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, data) {
			t.Errorf("level %d: the standard library reads %d bytes, error %v", level, len(got), err)
		}

		var message bytes.Buffer
		w, _ := gzip.NewWriterLevel(&message, level)
		w.Header = gzip.Header{Name: "name", Comment: "comment", Extra: make([]byte, 60_000)}
		compresstest.WriteAll(t, w, data)
		compresstest.WantContent(t, c, message.Bytes(), data)
	}
}

func TestNoBytesAreNotAMessage(t *testing.T) {
	compresstest.WantError(t, compresstest.Registered(t, Name, Register()), nil, "unexpected EOF")
}

func TestMessageCannotReferToTheLastOne(t *testing.T) {
	c := compresstest.Registered(t, Name, Register())
	secret := compresstest.Text(1, 10<<10)
	message := compresstest.Compress(t, c, secret)
	compresstest.WantContent(t, c, message, secret)

	const headerSize = 10
	thief := bytes.NewBuffer(bytes.Clone(message[:headerSize]))
	w, _ := flate.NewWriterDict(thief, flate.BestCompression, secret)
	compresstest.WriteAll(t, w, secret)
	trailer := binary.LittleEndian.AppendUint64(nil, uint64(len(secret))<<32|uint64(crc32.ChecksumIEEE(secret)))
	compresstest.WantError(t, c, append(thief.Bytes(), trailer...), "corrupt")
}

func TestFootprints(t *testing.T) {
	for level := range gzip.BestCompression + 1 {
		compresstest.CheckFootprints(t, compressor.Format{NewEncoder: config{level: level}.newEncoder, NewDecoder: newDecoder})
	}
}
