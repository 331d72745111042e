package rebuf_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

// A reservation is the size of a buffer, and the bytes that had arrived when it was made.
type reservation struct{ arrived, size int }

// reservationsFor reads data from a source of unknown length, and returns the buffers that
// the source was asked to fill.
func reservationsFor(t *testing.T, data []byte, hint, limit int) (all []reservation) {
	t.Helper()
	src := bytes.NewReader(data)
	buf, err := rebuf.New().ReadAllLimit(readerFunc(func(p []byte) (int, error) {
		arrived := len(data) - src.Len()
		if len(all) == 0 || all[len(all)-1].size != arrived+len(p) {
			all = append(all, reservation{arrived, arrived + len(p)})
		}
		return src.Read(p)
	}), hint, limit)
	defer buf.Release()
	if errors.Is(err, rebuf.ErrTooLarge) != (len(data) > limit) || !bytes.Equal(buf.Bytes(), data[:min(len(data)-1, limit)+1]) {
		t.Fatalf("hint %d: got %d of %d bytes, and %v", hint, buf.Len(), len(data), err)
	}
	return all
}

func TestReadAllReservesInProportionToWhatHasArrived(t *testing.T) {
	data := testutil.Pattern(1, 3<<20)
	for _, hint := range []int{0, 1<<20 - 1, 1 << 20, 8<<20 - 1, 64 << 20, math.MaxInt} {
		for _, limit := range []int{100, 2 << 20, math.MaxInt} {
			for _, r := range reservationsFor(t, data, hint, limit) {
				if r.size > max(1<<20, 8*r.arrived) || r.size-1 > limit {
					t.Errorf("hint %d, limit %d: %d bytes are reserved after %d have arrived", hint, limit, r.size, r.arrived)
				}
			}
		}
	}
}

func TestReadAllCopiesLittleWithAnHonestHint(t *testing.T) {
	data := testutil.Pattern(1, 9<<20)
	for _, size := range []int{5000, 1<<20 - 1, 1 << 20, 3 << 20, 8 << 20, 9 << 20} {
		all := reservationsFor(t, data[:size], size, math.MaxInt)
		copied := 0
		for _, r := range all {
			copied += r.arrived
		}
		if copied > size/7 || size < 1<<20 && copied > 0 || all[len(all)-1].size != size+1 {
			t.Errorf("%d bytes: copied %d, through the buffers %v", size, copied, all)
		}
	}
}

func TestReadAllDoublesPastTheHint(t *testing.T) {
	const hint = 1 << 20
	for _, r := range reservationsFor(t, testutil.Pattern(1, 5<<20), hint, math.MaxInt) {
		if r.arrived <= hint && r.size > hint+1 || r.arrived > hint && r.size != 2*r.arrived {
			t.Errorf("%d bytes are reserved after %d have arrived", r.size, r.arrived)
		}
	}
}

func TestReadAllTakesOneBufferForAKnownLength(t *testing.T) {
	const skipped = 4 << 20
	for _, size := range []int{2000, 3 << 20} {
		whole := testutil.Pattern(1, skipped+size)
		data := whole[skipped:]
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, whole, 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		for _, hint := range []int{0, size, math.MaxInt} {
			if _, err := file.Seek(skipped, io.SeekStart); err != nil {
				t.Fatal(err)
			}
			for name, src := range map[string]io.Reader{
				"bytes.Reader":     bytes.NewReader(data),
				"bytes.Buffer":     bytes.NewBuffer(data),
				"strings.Reader":   strings.NewReader(string(data)),
				"file":             file,
				"loose limit":      io.LimitReader(bytes.NewReader(data), math.MaxInt64),
				"tight limit":      io.LimitReader(bytes.NewReader(append(bytes.Clone(data), whole...)), int64(size)),
				"section":          io.NewSectionReader(file, skipped, int64(size)),
				"overlong section": io.NewSectionReader(bytes.NewReader(whole), skipped, 1<<40),
			} {
				p, _ := pool.New()
				buf, err := rebuf.New(rebuf.WithPool(p)).ReadAll(src, hint)
				if err != nil || !bytes.Equal(buf.Bytes(), data) {
					t.Fatalf("%s, hint %d: got %d of %d bytes, and %v", name, hint, buf.Len(), size, err)
				}
				// A buffer that was outgrown, or was too large to keep, would be back in the pool.
				if stats := p.Stats(); stats.IdleBytes > 0 || stats.Unpooled > 0 {
					t.Errorf("%s, hint %d: %d bytes were copied from another buffer", name, hint, size)
				}
				buf.Release()
			}
		}
	}
}

// A limit or a section may have its length from a peer, and a pipe has no length.
func TestReadAllDoesNotBelieveWrappers(t *testing.T) {
	const claimed = 64 << 20
	pipe, peer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	peer.Close()
	for name, src := range map[string]io.Reader{
		"pipe":    pipe,
		"limit":   io.LimitReader(pipe, claimed),
		"section": io.NewSectionReader(struct{ io.ReaderAt }{strings.NewReader("x")}, 0, claimed),
	} {
		p, _ := pool.New()
		buf, err := rebuf.New(rebuf.WithPool(p)).ReadAll(src, claimed)
		if stats := p.Stats(); err != nil || stats.IdleBytes > 1<<20 || stats.Unpooled > 0 {
			t.Errorf("%s: error %v, after reserving %d bytes", name, err, stats.IdleBytes)
		}
		buf.Release()
	}
}
