package zstd

import (
	"bytes"
	"encoding/binary"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/internal/compressor"
	"github.com/rebuf/rebuf/compress/internal/compresstest"
	"github.com/rebuf/rebuf/internal/testutil"
)

func fresh(t testing.TB, opts ...Option) encoding.Compressor {
	t.Helper()
	return compresstest.Registered(t, Name, Register(opts...))
}

// zeros returns a frame with the given header, and blocks of size zeros each.
func zeros(t testing.TB, header zstd.Header, blocks, size int) []byte {
	t.Helper()
	frame, err := header.AppendTo(nil)
	if err != nil {
		t.Fatal(err)
	}
	for i := range blocks {
		// The top byte is the one that repeats.
		block := uint32(size<<3 | blockRunLength<<1)
		if i == blocks-1 {
			block |= 1
		}
		frame = binary.LittleEndian.AppendUint32(frame, block)
	}
	return frame
}

func skippable(content []byte) []byte {
	return append(binary.LittleEndian.AppendUint32([]byte("\x53\x2a\x4d\x18"), uint32(len(content))), content...)
}

// streamed returns what the library makes of data when it does not know its size.
func streamed(t testing.TB, data []byte, opts ...zstd.EOption) []byte {
	t.Helper()
	var message bytes.Buffer
	w, err := zstd.NewWriter(&message, append(opts, zstd.WithEncoderConcurrency(1))...)
	if err != nil {
		t.Fatal(err)
	}
	compresstest.WriteAll(t, w, data)
	return message.Bytes()
}

func TestUnusualFrames(t *testing.T) {
	text := compresstest.Text(1, 200<<10)
	frame := streamed(t, text)
	for name, test := range map[string]struct{ message, want []byte }{
		"no bytes":         {},
		"empty frame":      {streamed(t, nil), nil},
		"only skippable":   {skippable(text), nil},
		"skippable around": {slices.Concat(skippable(nil), frame, skippable(text), frame, skippable(text[:1])), slices.Concat(text, text)},
		"no checksum":      {streamed(t, text, zstd.WithEncoderCRC(false)), text},
		"smallest window":  {streamed(t, text, zstd.WithWindowSize(zstd.MinWindowSize)), text},
		"one-byte segment": {zeros(t, zstd.Header{SingleSegment: true, FrameContentSize: 1}, 1, 1), []byte{0}},
		"empty blocks":     {zeros(t, zstd.Header{WindowSize: defaultMaxWindow}, 1000, 0), nil},
	} {
		t.Run(name, func(t *testing.T) { compresstest.WantContent(t, fresh(t), test.message, test.want) })
	}
}

func TestInvalidFrames(t *testing.T) {
	const window = 1 << 20
	for name, test := range map[string]struct {
		message []byte
		want    string
	}{
		"dictionary":        {zeros(t, zstd.Header{WindowSize: window, DictionaryID: 7}, 1, 1), "dictionary 7"},
		"no blocks":         {zeros(t, zstd.Header{WindowSize: window}, 0, 0), "unexpected EOF"},
		"promised checksum": {zeros(t, zstd.Header{WindowSize: window, HasCheckSum: true}, 1, 1), "unexpected EOF"},
		"wrong checksum":    {append(zeros(t, zstd.Header{WindowSize: window, HasCheckSum: true}, 1, 1), "abcd"...), "CRC"},
		"less than it says": {zeros(t, zstd.Header{SingleSegment: true, FrameContentSize: 9}, 1, 8), "size"},
		"more than it says": {zeros(t, zstd.Header{SingleSegment: true, FrameContentSize: 9}, 1, 10), "size"},
		"long block":        {zeros(t, zstd.Header{WindowSize: window}, 1, maxBlock+1), "exceeded"},
		"cut in a skip":     {skippable(make([]byte, 100))[:50], "unexpected EOF"},
		"longest skip":      {[]byte("\x50\x2a\x4d\x18\xff\xff\xff\xff"), "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) { compresstest.WantError(t, fresh(t), test.message, test.want) })
	}
}

func TestTruncationWithoutAChecksumIsAnError(t *testing.T) {
	c := fresh(t)
	message := streamed(t, compresstest.Text(1, 4<<10), zstd.WithEncoderCRC(false), zstd.WithWindowSize(zstd.MinWindowSize))
	for size := 1; size < len(message); size++ {
		compresstest.WantError(t, c, message[:size], "unexpected EOF")
	}
}

func TestMessageCannotReferToTheLastOne(t *testing.T) {
	c, secret := fresh(t), compresstest.Text(1, 10<<10)
	compresstest.WantContent(t, c, streamed(t, secret), secret)
	compresstest.WantError(t, c, streamed(t, secret, zstd.WithEncoderDictRaw(0, secret)), "offset")
}

func TestBadWindowRegistersNothing(t *testing.T) {
	before := fresh(t)
	for _, size := range []int{-1 << 20, 0, 512, 3 << 20, 1 << 30} {
		if err := Register(WithMaxWindow(size)); err == nil || !strings.Contains(err.Error(), "power of two") {
			t.Errorf("window %d: error %v", size, err)
		}
	}
	if encoding.GetCompressor(Name) != before {
		t.Error("the compressor was replaced")
	}
}

func TestReferenceImplementationAgrees(t *testing.T) {
	if _, err := exec.LookPath("zstd"); err != nil {
		t.Skip(err)
	}
	run := func(input []byte, args ...string) []byte {
		command := exec.CommandContext(t.Context(), "zstd", args...)
		command.Stdin = bytes.NewReader(input)
		output, err := command.Output()
		if err != nil {
			t.Fatalf("zstd %v: %v", args, err)
		}
		return output
	}
	data := slices.Concat(compresstest.Text(1, 200<<10), testutil.Pattern(1, 400<<10), compresstest.Text(1, 200<<10))
	for _, args := range []string{"--fast=5", "-1", "-3 --no-check", "-3 --stream-size=819200", "-9", "-19"} {
		compresstest.WantContent(t, fresh(t), run(data, strings.Fields(args)...), data)
	}
	long := run(data, "-3", "--long=27")
	compresstest.WantError(t, fresh(t), long, "WithMaxWindow")
	compresstest.WantContent(t, fresh(t, WithMaxWindow(128<<20)), long, data)
	if !bytes.Equal(run(compresstest.Compress(t, fresh(t), data), "-d"), data) {
		t.Error("the reference decoder reads other content")
	}
}

func TestFootprints(t *testing.T) {
	for _, level := range []int{1, 3, 6, 10, 18} {
		c := config{level: level, maxWindow: defaultMaxWindow}
		compresstest.CheckFootprints(t, compressor.Format{NewEncoder: c.newEncoder, NewDecoder: c.newDecoder})
	}
}
