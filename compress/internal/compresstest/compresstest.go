// Package compresstest holds the helpers that the compressors' tests share.
package compresstest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/internal/compressor"
	"github.com/rebuf/rebuf/internal/testutil"
)

// Text returns n compressible bytes that depend only on seed.
func Text(seed, n int) []byte {
	words := strings.Fields("the a buffer pool frame window stream of is recycled when message ends and never before")
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	text := make([]byte, 0, n+32)
	for len(text) < n {
		if text = append(text, words[random.IntN(len(words))]...); random.IntN(8) == 0 {
			text = fmt.Appendf(text, " %d", random.IntN(1e6))
		}
		text = append(text, ' ')
	}
	return text[:n]
}

// Registered returns the named compressor, given the result of registering it.
func Registered(t testing.TB, name string, err error) encoding.Compressor {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	return encoding.GetCompressor(name)
}

// Compress returns the message that is made of the given writes.
func Compress(t testing.TB, c encoding.Compressor, writes ...[]byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := c.Compress(&out)
	if err != nil {
		t.Fatal(err)
	}
	WriteAll(t, w, writes...)
	return out.Bytes()
}

// WriteAll makes the given writes, and closes w.
func WriteAll(t testing.TB, w io.WriteCloser, writes ...[]byte) {
	t.Helper()
	for _, data := range writes {
		if n, err := w.Write(data); n != len(data) || err != nil {
			t.Fatalf("Write of %d bytes = %d, %v", len(data), n, err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
}

// Open returns a reader of a message, which the caller closes.
func Open(t testing.TB, c encoding.Compressor, message []byte) io.ReadCloser {
	t.Helper()
	r, err := c.Decompress(bytes.NewReader(message))
	if err != nil {
		t.Fatal(err)
	}
	return r.(io.ReadCloser)
}

// Decompress reads a message from src, up to limit bytes of output.
func Decompress(c encoding.Compressor, src io.Reader, limit int) ([]byte, error) {
	r, err := c.Decompress(src)
	if err != nil {
		return nil, err
	}
	defer r.(io.Closer).Close()
	return io.ReadAll(io.LimitReader(r, int64(limit)))
}

// WantContent fails the test unless the message is read to its end, and
// decompresses to want.
func WantContent(t testing.TB, c encoding.Compressor, message, want []byte) {
	t.Helper()
	src := bytes.NewReader(message)
	got, err := Decompress(c, src, len(want)+1)
	if err != nil || !bytes.Equal(got, want) || src.Len() > 0 {
		t.Fatalf("got %d bytes, error %v and %d bytes unread; want the %d bytes that were sent", len(got), err, src.Len(), len(want))
	}
}

// WantError fails the test unless decompressing the message fails, with an error
// that names the format and contains want.
func WantError(t testing.TB, c encoding.Compressor, message []byte, want string) {
	t.Helper()
	got, err := Decompress(c, bytes.NewReader(message), 64<<20)
	if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "rebuf/compress/"+c.Name()) {
		t.Errorf("got %d bytes and error %v, want an error of %s that mentions %q", len(got), err, c.Name(), want)
	}
}

// Allocated returns the bytes that the process allocates during f.
func Allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// CheckFootprints fails the test unless a well-used encoder and decoder hold no
// more than they declare, which is what makes the idle cap true.
func CheckFootprints(t *testing.T, format compressor.Format) {
	t.Helper()
	testutil.SkipAllocationTest(t)
	data := append(Text(1, 400<<10), testutil.Pattern(1, 300<<10)...)
	message := Compress(t, compressor.New(format), data)
	checkFootprint(t, format.NewEncoder, func(e compressor.Encoder) {
		for _, size := range []int{100 << 10, len(data)} {
			e.Reset(io.Discard)
			WriteAll(t, e, data[len(data)-size:])
		}
	})
	checkFootprint(t, format.NewDecoder, func(d compressor.Decoder) {
		if err := d.Reset(bufio.NewReader(bytes.NewReader(message))); err != nil {
			t.Fatal(err)
		}
		if _, err := io.Copy(io.Discard, d); err != nil {
			t.Fatal(err)
		}
	})
	runtime.KeepAlive(data)
	runtime.KeepAlive(message)
}

func checkFootprint[State interface{ Footprint() int }](t *testing.T, newState func() (State, error), use func(State)) {
	t.Helper()
	before := testutil.LiveHeap()
	state, err := newState()
	if err != nil {
		t.Fatal(err)
	}
	use(state)
	held := testutil.LiveHeap() - before
	t.Logf("%T holds %d bytes, and declares %d", state, held, state.Footprint())
	if held > state.Footprint() {
		t.Error("the footprint is too low")
	}
}
