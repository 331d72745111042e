package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestCommands(t *testing.T) {
	t.Chdir(t.TempDir())
	files := map[string][]byte{"mapped": testutil.Pattern(1, 5<<20), "empty": nil, "sent": testutil.Pattern(2, 50_000)}
	for name, content := range files {
		must(t, os.WriteFile(name, content, 0o600))
	}
	r := rebuf.New(rebuf.WithScopes(scopedMethods...))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	console, serverOut := io.Pipe()
	go func() {
		serverOut.CloseWithError(run(ctx, r, "127.0.0.1:0", 8<<20, []string{"serve", "./mapped", "empty"}, serverOut))
	}()
	var address string
	_, err := fmt.Fscanf(console, "serving on %s\n", &address)
	must(t, err)

	must(t, run(ctx, r, address, 1, []string{"put", "sent", "sent"}, io.Discard))
	for key, want := range files {
		var got bytes.Buffer
		must(t, run(ctx, r, address, 1, []string{"get", key}, &got))
		if !bytes.Equal(got.Bytes(), want) {
			t.Errorf("get %s printed %d bytes that differ from the file's %d", key, got.Len(), len(want))
		}
	}
	for line, want := range map[string]string{
		"":               "usage",
		"get":            "usage",
		"get absent":     "not cached",
		"put key absent": "absent",
		"serve absent":   "absent",
		"serve mapped":   "the cache holds 1000",
	} {
		if err := run(ctx, r, address, 1000, strings.Fields(line), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("cache %s: got %v, want an error with %q", line, err, want)
		}
	}

	cancel()
	_, err = io.ReadAll(console) // ends with serve's result
	must(t, err)
}
