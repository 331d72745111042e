package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf/internal/testutil"
)

// lineWriter passes on each line that the server logs.
type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	w <- strings.TrimSpace(string(line))
	return len(line), nil
}

func startServer(t *testing.T, dir string, flags ...string) (address string, log lineWriter) {
	t.Helper()
	log = make(lineWriter, 100)
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	args := slices.Concat([]string{"serve", "-addr", "127.0.0.1:0"}, flags, []string{dir})
	go func() { stopped <- run(ctx, args, log) }()
	select {
	case err := <-stopped:
		t.Fatalf("serve: %v", err)
	case line := <-log:
		address = line[strings.LastIndex(line, " ")+1:]
	}
	t.Cleanup(func() {
		cancel()
		if err := <-stopped; err != nil {
			t.Errorf("serve: %v", err)
		}
	})
	return address, log
}

func wantEntries(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(dir); len(entries) != want || err != nil {
		t.Errorf("%s holds %v, %v; want %d entries", dir, entries, err, want)
	}
}

func TestPutThenGet(t *testing.T) {
	address, log := startServer(t, filepath.Join(t.TempDir(), "created"))
	want := bytes.Repeat([]byte("0123456789abcdef"), 2<<20/16)
	source := filepath.Join(t.TempDir(), "data.bin")
	if err := os.WriteFile(source, want, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())

	for _, args := range [][]string{
		{"put", "-addr", address, source},
		{"get", "-addr", address, "data.bin"},
		{"put", "-addr", address, "-stock", "data.bin", "dir/other"},
		{"get", "-addr", address, "-stock", "dir/other", "copy.bin"},
	} {
		var console strings.Builder
		if err := run(t.Context(), args, &console); err != nil {
			t.Fatalf("%v: %v", args, err)
		}
		for _, part := range []string{" of 2.0 MiB (", "2.0 MiB in ", "% of the size)"} {
			if !strings.Contains(console.String(), part) {
				t.Errorf("%v printed %q, want %q in it", args, console.String(), part)
			}
		}
		if line := <-log; !strings.Contains(line, "2.0 MiB in ") || !strings.Contains(line, "allocated") {
			t.Errorf("%v: the server logged %q", args, line)
		}
	}
	if got, err := os.ReadFile("copy.bin"); !bytes.Equal(got, want) {
		t.Errorf("copy.bin differs from the source: %d bytes, %v", len(got), err)
	}

	err := run(t.Context(), []string{"get", "-addr", address, "absent"}, io.Discard)
	if status.Code(err) != codes.NotFound {
		t.Errorf("get absent = %v, want NotFound", err)
	}
	for _, args := range [][]string{
		{"put", "-addr", address, "absent"},
		{"put", "-addr", address, "."},
		{"get", "-addr", address, "data.bin", "."},
		{"get", "-addr", address, "data.bin", "absent/file"},
	} {
		if err := run(t.Context(), args, io.Discard); err == nil || !strings.Contains(err.Error(), args[len(args)-1]) {
			t.Errorf("%v = %v, want an error that names the local file", args, err)
		}
	}
	wantEntries(t, ".", 2)
}

func TestTLS(t *testing.T) {
	t.Chdir(t.TempDir())
	identity, want := testutil.NewIdentity("blobstore"), testutil.Pattern(1, 2<<20)
	files := map[string][]byte{"cert": identity.Certificate, "key": identity.Key, "other": testutil.NewIdentity("other").Certificate, "data": want}
	for name, content := range files {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	address, _ := startServer(t, t.TempDir(), "-cert", "cert", "-key", "key")
	for _, test := range []struct{ line, failure string }{
		{line: "put -ca cert data"},
		{line: "get -ca cert -stock data copy"},
		{line: "put -ca cert -stock copy"},
		{line: "get -ca cert copy last"},
		{"get data", "Unavailable"},
		{"get -ca other data", "unknown authority"},
		{"get -ca absent data", "-ca: "},
		{"serve -cert cert -key other store", "-cert and -key: "},
	} {
		err := run(t.Context(), slices.Insert(strings.Fields(test.line), 1, "-addr", address), io.Discard)
		if (err != nil) != (test.failure != "") || err != nil && !strings.Contains(err.Error(), test.failure) {
			t.Errorf("blobstore %s: got %v, want the failure %q", test.line, err, test.failure)
		}
	}
	if got, err := os.ReadFile("last"); !bytes.Equal(got, want) {
		t.Errorf("the last copy differs from the source: %d bytes, %v", len(got), err)
	}
}

func TestDebugPage(t *testing.T) {
	address, log := startServer(t, t.TempDir(), "-debug", "127.0.0.1:0")
	pageURL := strings.TrimPrefix(<-log, "the debug page is at ")
	if err := run(t.Context(), []string{"put", "-addr", address, "main.go"}, io.Discard); err != nil {
		t.Fatal(err)
	}
	resp, err := http.Get(pageURL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	for _, want := range []string{"/google.bytestream.ByteStream/Write", "<small>Served</small>"} {
		if !bytes.Contains(page, []byte(want)) {
			t.Errorf("no %q in the page: %v\n%s", want, err, page)
		}
	}
}

func TestBrokenDownloadLeavesTheFileAlone(t *testing.T) {
	dir := t.TempDir()
	existing := filepath.Join(dir, "existing")
	if err := os.WriteFile(existing, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	broken := errors.New("connection lost")
	for _, destination := range []string{existing, filepath.Join(dir, "new")} {
		err := replaceFile(destination, func(file io.Writer) error {
			_, err := io.WriteString(file, "partial")
			return errors.Join(err, broken)
		})
		if !errors.Is(err, broken) {
			t.Errorf("replaceFile = %v, want %v", err, broken)
		}
	}
	if got, err := os.ReadFile(existing); string(got) != "earlier" {
		t.Errorf("the existing file holds %q, %v", got, err)
	}
	wantEntries(t, dir, 1)
}

func TestUsageErrors(t *testing.T) {
	for line, want := range map[string]string{
		"":                    "missing command",
		"list":                `"list"`,
		"serve":               "arguments to serve",
		"serve a b":           "arguments to serve",
		"put a b c":           "arguments to put",
		"serve -cert c store": "-cert and -key",
		"serve -ca c store":   "-ca",
		"get -fast a":         "-fast",
		"get -addr 7431 a":    `-addr "7431"`,
		"serve -addr= store":  `-addr ""`,
	} {
		var mistake usageError
		err := run(t.Context(), strings.Fields(line), io.Discard)
		if !errors.As(err, &mistake) || !strings.Contains(err.Error(), want) {
			t.Errorf("blobstore %s: got %v, want a usage error with %s", line, err, want)
		}
	}
}

// run is main without Install, which a process cannot call while it serves. The options then force the codec.
func run(ctx context.Context, args []string, console io.Writer) error {
	cmd, err := parse(args, console)
	if err != nil {
		return err
	}
	return cmd.action(ctx, cmd)
}
