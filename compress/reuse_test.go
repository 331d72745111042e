package compress_test

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/internal/compresstest"
	"github.com/rebuf/rebuf/internal/testutil"
)

var errBroken = errors.New("broken")

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error) { return 0, errBroken }

// Each case ends a reader. The next two then run side by side, one of them on its
// state, while it is used again.
func TestStaleReaderCannotReachTheNextMessages(t *testing.T) {
	texts := [2][]byte{compresstest.Text(1, 300<<10), compresstest.Text(2, 300<<10)}
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		messages := [2][]byte{compresstest.Compress(t, c, texts[0]), compresstest.Compress(t, c, texts[1])}
		for name, test := range map[string]struct {
			message []byte
			read    int64
			close   bool
		}{
			"EOF":            {message: messages[0], read: 1 << 30},
			"EOF and Close":  {message: messages[0], read: 1 << 30, close: true},
			"Close part-way": {message: messages[0], read: 1000, close: true},
			"error":          {message: messages[0][:len(messages[0])-9], read: 1 << 30},
		} {
			stale := compresstest.Open(t, c, test.message)
			_, _ = io.CopyN(io.Discard, stale, test.read)
			if test.close {
				stale.Close()
				stale.Close()
			}
			readers := [2]io.Reader{compresstest.Open(t, c, messages[0]), compresstest.Open(t, c, messages[1])}
			var got [2]bytes.Buffer
			for range 31 {
				for i, r := range readers {
					if _, err := io.CopyN(&got[i], r, 10<<10); err != nil && !errors.Is(err, io.EOF) {
						t.Fatalf("%s: %v", name, err)
					}
				}
				if n, err := stale.Read(make([]byte, 100)); n > 0 || err == nil {
					t.Fatalf("%s: stale Read = %d, %v", name, n, err)
				}
				stale.Close()
			}
			if !bytes.Equal(got[0].Bytes(), texts[0]) || !bytes.Equal(got[1].Bytes(), texts[1]) {
				t.Errorf("%s: the next messages differ", name)
			}
		}
	})
}

func TestStaleWriterCannotReachTheNextMessages(t *testing.T) {
	texts := [2][]byte{compresstest.Text(1, 300<<10), compresstest.Text(2, 300<<10)}
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		open := func(dst io.Writer) io.WriteCloser {
			w, err := c.Compress(dst)
			if err != nil {
				t.Fatal(err)
			}
			return w
		}
		for name, end := range map[string]func() io.WriteCloser{
			"Close": func() io.WriteCloser {
				w := open(io.Discard)
				compresstest.WriteAll(t, w, texts[0])
				return w
			},
			"failed Write": func() io.WriteCloser {
				w := open(brokenWriter{})
				if _, err := w.Write(testutil.Pattern(1, 300<<10)); !errors.Is(err, errBroken) {
					t.Fatalf("Write to a broken writer: %v", err)
				}
				return w
			},
			"failed Close": func() io.WriteCloser {
				w := open(brokenWriter{})
				_, _ = w.Write(texts[0][:1000])
				if err := w.Close(); !errors.Is(err, errBroken) {
					t.Fatalf("Close to a broken writer: %v", err)
				}
				return w
			},
		} {
			stale := end()
			stale.Close()
			var out [2]bytes.Buffer
			writers := [2]io.WriteCloser{open(&out[0]), open(&out[1])}
			for i, w := range writers {
				if _, err := w.Write(texts[i][:150<<10]); err != nil {
					t.Fatalf("%s: %v", name, err)
				}
			}
			if n, err := stale.Write([]byte("stale")); n > 0 || err == nil {
				t.Fatalf("%s: stale Write = %d, %v", name, n, err)
			}
			stale.Close()
			for i, w := range writers {
				compresstest.WriteAll(t, w, texts[i][150<<10:])
				compresstest.WantContent(t, c, out[i].Bytes(), texts[i])
			}
		}
	})
}

func TestWriterKeepsNothingOfTheCallersMemory(t *testing.T) {
	data := append(compresstest.Text(1, 200<<10), testutil.Pattern(1, 200<<10)...)
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		var out bytes.Buffer
		w, err := c.Compress(&out)
		if err != nil {
			t.Fatal(err)
		}
		scratch := make([]byte, 150<<10)
		if _, err := io.CopyBuffer(w, io.LimitReader(bytes.NewReader(data), int64(len(data))), scratch); err != nil {
			t.Fatal(err)
		}
		clear(scratch)
		compresstest.WriteAll(t, w)
		compresstest.WantContent(t, c, out.Bytes(), data)
	})
}
