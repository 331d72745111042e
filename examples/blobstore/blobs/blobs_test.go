package blobs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc/codes"

	"github.com/rebuf/rebuf"
)

var modes = map[string]func() *rebuf.Recycler{"stock": stock, "scoped": scoped}

func TestRoundTrip(t *testing.T) {
	for mode, newRecycler := range modes {
		f := start(t, newRecycler)
		for _, size := range []int64{0, 1, 1025, 256<<10 - 1, 256 << 10, 256<<10 + 1, 5<<20 + 7} {
			t.Run(fmt.Sprint(mode, "/", size), func(t *testing.T) {
				want, err := io.ReadAll(randomStream(size))
				must(t, err)
				const name = "a/b/file" // each size replaces the last
				sent, err := f.client.Put(t.Context(), name, iotest.HalfReader(bytes.NewReader(want)))
				must(t, err)
				f.wantFile(t, name, string(want))
				f.wantStatus(t, name, size, true)

				var got bytes.Buffer
				received, err := f.client.Get(t.Context(), name, &got)
				must(t, err)
				if sent != size || received != size || !bytes.Equal(got.Bytes(), want) {
					t.Errorf("sent %d and received %d of %d bytes; equal: %t", sent, received, size, bytes.Equal(got.Bytes(), want))
				}
			})
		}
	}
}

func TestReadRange(t *testing.T) {
	f := start(t, scoped)
	f.create(t, "digits", "0123456789")
	for _, test := range []struct {
		offset, limit int64
		want          string
		code          codes.Code
	}{
		{want: "0123456789"},
		{offset: 7, want: "789"},
		{offset: 2, limit: 3, want: "234"},
		{offset: 8, limit: math.MaxInt64, want: "89"},
		{offset: 10},
		{offset: 11, code: codes.OutOfRange},
		{offset: -1, code: codes.OutOfRange},
		{limit: -1, code: codes.InvalidArgument},
	} {
		got, err := f.read(t, &bytestream.ReadRequest{ResourceName: "digits", ReadOffset: test.offset, ReadLimit: test.limit})
		what := fmt.Sprintf("offset %d, limit %d", test.offset, test.limit)
		wantCode(t, what, err, test.code)
		if got != test.want {
			t.Errorf("%s: got %q, want %q", what, got, test.want)
		}
	}
}

func TestMissingFileIsNotFound(t *testing.T) {
	f := start(t, scoped)
	for _, name := range []string{"absent", "absent/too"} {
		_, err := f.client.Get(t.Context(), name, io.Discard)
		wantCode(t, "Get "+name, err, codes.NotFound)
		_, _, err = f.client.Stat(t.Context(), name)
		wantCode(t, "Stat "+name, err, codes.NotFound)
	}
}

// wantRefused checks all three methods. The upload is long enough to be
// refused while the client is still sending.
func (f *fixture) wantRefused(t *testing.T, name string, code codes.Code) {
	t.Helper()
	_, err := f.client.Put(t.Context(), name, randomStream(2<<20))
	wantCode(t, "Put "+name, err, code)
	_, err = f.client.Get(t.Context(), name, io.Discard)
	wantCode(t, "Get "+name, err, code)
	_, _, err = f.client.Stat(t.Context(), name)
	wantCode(t, "Stat "+name, err, code)
}

func TestBadNames(t *testing.T) {
	f := start(t, scoped)
	absolute := filepath.Join(t.TempDir(), "file")
	for _, name := range []string{"", ".", "..", "../file", "a/../../file", absolute, "a//b", "a/", "a\x00b", ".uploads", ".UPLOADS/x"} {
		f.wantRefused(t, name, codes.InvalidArgument)
	}
	must(t, os.Mkdir(filepath.Join(f.dir, "folder"), 0o700))
	f.wantRefused(t, "folder", codes.FailedPrecondition)
}

func TestSymlinksCannotLeaveTheFolder(t *testing.T) {
	f, outside := start(t, scoped), &fixture{dir: t.TempDir()}
	outside.create(t, "private", "private")
	f.create(t, "public", "public")
	relative, err := filepath.Rel(f.dir, outside.dir)
	must(t, err)
	for link, target := range map[string]string{
		"file": filepath.Join(outside.dir, "private"), "dir": relative, "inside": "public",
	} {
		if err := os.Symlink(target, filepath.Join(f.dir, link)); err != nil {
			t.Skipf("cannot make symlinks here: %v", err)
		}
	}

	for _, name := range []string{"file", "dir/private", "dir/new"} {
		f.wantRefused(t, name, codes.PermissionDenied)
	}
	outside.wantFile(t, "private", "private")
	outside.wantNoFile(t, "new")
	if got, err := f.read(t, &bytestream.ReadRequest{ResourceName: "inside"}); got != "public" || err != nil {
		t.Errorf("a link within the folder read as %q, %v", got, err)
	}
}

func chunk(name string, offset int64, data string) *bytestream.WriteRequest {
	return &bytestream.WriteRequest{ResourceName: name, WriteOffset: offset, Data: []byte(data)}
}

func lastChunk(name string, offset int64, data string) *bytestream.WriteRequest {
	req := chunk(name, offset, data)
	req.FinishWrite = true
	return req
}

func TestBadWrites(t *testing.T) {
	type requests = []*bytestream.WriteRequest
	for name, test := range map[string]struct {
		requests requests
		code     codes.Code
	}{
		"no requests":       {nil, codes.InvalidArgument},
		"no name":           {requests{lastChunk("", 0, "ab")}, codes.InvalidArgument},
		"name changes":      {requests{chunk("f", 0, "ab"), lastChunk("g", 2, "c")}, codes.InvalidArgument},
		"negative offset":   {requests{lastChunk("f", -1, "ab")}, codes.OutOfRange},
		"nothing to resume": {requests{lastChunk("f", 2, "ab")}, codes.OutOfRange},
		"gap":               {requests{chunk("f", 0, "ab"), lastChunk("", 3, "c")}, codes.OutOfRange},
		"overlap":           {requests{chunk("f", 0, "ab"), lastChunk("", 1, "c")}, codes.OutOfRange},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, scoped)
			_, err := f.write(t, test.requests...)
			wantCode(t, "Write", err, test.code)
			f.wantNoFile(t, "f")
			f.wantNoFile(t, "g")
		})
	}
}

func TestRequestAfterFinishWrite(t *testing.T) {
	f := start(t, scoped)
	_, err := f.write(t, lastChunk("f", 0, "ab"), chunk("", 2, "c"))
	wantCode(t, "Write", err, codes.InvalidArgument)
	f.wantFile(t, "f", "ab")
}

func TestResumeAndRestart(t *testing.T) {
	f := start(t, scoped)
	for _, name := range []string{"resumed", "restarted"} {
		if size, err := f.write(t, chunk(name, 0, "ab"), chunk("", 2, ""), chunk(name, 2, "cd")); size != 4 || err != nil {
			t.Fatalf("an unfinished Write committed %d, %v; want 4", size, err)
		}
		f.wantNoFile(t, name)
		f.wantStatus(t, name, 4, false)
		_, err := f.client.Get(t.Context(), name, io.Discard)
		wantCode(t, "Get of an unfinished upload", err, codes.NotFound)
	}

	_, err := f.write(t, lastChunk("resumed", 3, "ef"))
	wantCode(t, "resuming at the wrong offset", err, codes.OutOfRange)
	if size, err := f.write(t, lastChunk("resumed", 4, "ef")); size != 6 || err != nil {
		t.Fatalf("the resumed Write committed %d, %v; want 6", size, err)
	}
	f.wantFile(t, "resumed", "abcdef")
	f.wantStatus(t, "resumed", 6, true)

	_, err = f.write(t, lastChunk("restarted", 0, "x"))
	must(t, err)
	f.wantFile(t, "restarted", "x")
}

// beginUpload returns once the server has stored the first two bytes of name.
func (f *fixture) beginUpload(t *testing.T, name string) (cancel func()) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	stream, err := f.stub.Write(ctx)
	must(t, err)
	must(t, stream.Send(chunk(name, 0, "ab")))
	for {
		if size, complete, _ := f.client.Stat(ctx, name); size == 2 && !complete {
			return cancel
		}
		must(t, ctx.Err())
	}
}

func TestBrokenUploadLeavesTheNameAlone(t *testing.T) {
	f := start(t, scoped)
	f.create(t, "old", "earlier content")
	for _, name := range []string{"old", "new"} {
		f.beginUpload(t, name)()
		<-f.ended
		f.wantStatus(t, name, 2, false)
	}
	f.wantFile(t, "old", "earlier content")
	f.wantNoFile(t, "new")
}

func TestOneUploadOfANameAtATime(t *testing.T) {
	f := start(t, scoped)
	cancel := f.beginUpload(t, "f")
	_, err := f.client.Put(t.Context(), "f", strings.NewReader("second"))
	wantCode(t, "a second upload", err, codes.Aborted)
	<-f.ended

	cancel()
	<-f.ended
	_, err = f.client.Put(t.Context(), "f", strings.NewReader("third"))
	must(t, err)
	f.wantFile(t, "f", "third")
}

func TestLocalFailuresAreReported(t *testing.T) {
	for mode, newRecycler := range modes {
		t.Run(mode, func(t *testing.T) {
			f := start(t, newRecycler)
			f.create(t, "stored", "content")
			// The second is what a truncated archive returns, and must not pass for the end.
			for _, failure := range []error{errors.New("disk failure"), io.ErrUnexpectedEOF} {
				_, err := f.client.Put(t.Context(), failure.Error(), io.MultiReader(randomStream(1<<20+5), iotest.ErrReader(failure)))
				if !errors.Is(err, failure) {
					t.Errorf("Put = %v, want %v", err, failure)
				}
				f.wantNoFile(t, failure.Error())
			}

			reader, writer := io.Pipe()
			reader.Close()
			if _, err := f.client.Get(t.Context(), "stored", writer); !errors.Is(err, io.ErrClosedPipe) {
				t.Errorf("Get = %v, want %v", err, io.ErrClosedPipe)
			}
		})
	}
}
