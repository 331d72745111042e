package services

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// A file is content, and the digest under which a service stores it.
type file struct {
	name string
	data []byte
	hash string // SHA-256, in hexadecimal
}

func newFile(name string, data []byte) file {
	sum := sha256.Sum256(data)
	return file{name: name, data: data, hash: hex.EncodeToString(sum[:])}
}

func (f file) size() int64 { return int64(len(f.data)) }

// check returns an error unless what produce writes has the file's digest.
func (f file) check(what string, produce func(io.Writer) error) error {
	hash := sha256.New()
	if err := produce(hash); err != nil {
		return fmt.Errorf("%s of %s: %w", what, f.name, err)
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != f.hash {
		return fmt.Errorf("%s of %s has digest %s, want %s", what, f.name, got, f.hash)
	}
	return nil
}

// checkBytes returns an error unless data has the file's digest.
func (f file) checkBytes(what string, data []byte) error {
	return f.check(what, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// corrupted returns the file with its last byte changed, and its digest as it was.
func (f file) corrupted() file {
	f.data = bytes.Clone(f.data)
	f.data[len(f.data)-1]++
	return f
}

var goroot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOROOT").Output()
	return strings.TrimSpace(string(out)), err
})

// toolchainFiles reads the files that match the patterns, in Go's installation.
func toolchainFiles(tb testing.TB, patterns ...string) []file {
	tb.Helper()
	root, err := goroot()
	must(tb, err)
	var files []file
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		must(tb, err)
		if len(paths) == 0 {
			tb.Fatalf("nothing in %s matches %s", root, pattern)
		}
		for _, path := range paths {
			data, err := os.ReadFile(path)
			must(tb, err)
			files = append(files, newFile(filepath.Base(path), data))
		}
	}
	return files
}

// largeFile returns the go command, which has about 15 MiB.
func largeFile(tb testing.TB) file {
	tb.Helper()
	return toolchainFiles(tb, "bin/go")[0]
}

// mediumFile returns gofmt, which has about 3 MiB. Compression is slow under the race detector.
func mediumFile(tb testing.TB) file {
	tb.Helper()
	return toolchainFiles(tb, "bin/gofmt")[0]
}

// smallFiles returns files that fit in one message together: an empty one, one below the
// payload threshold, and others from 1 KiB to several hundred.
func smallFiles(tb testing.TB) []file {
	tb.Helper()
	files := toolchainFiles(tb, "VERSION", "LICENSE", "src/io/io.go", "src/net/http/server.go", "src/unicode/tables.go")
	return append(files, newFile("empty", nil))
}

// mixedFiles returns files of every size, from empty to many messages.
func mixedFiles(tb testing.TB) []file {
	tb.Helper()
	return append(smallFiles(tb), mediumFile(tb), largeFile(tb))
}

func totalSize(files []file) int64 {
	var total int64
	for _, f := range files {
		total += f.size()
	}
	return total
}

// concurrently calls do for all the items at once.
func concurrently[Item any](items []Item, do func(Item) error) error {
	errs := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { errs[i] = do(item) })
	}
	running.Wait()
	return errors.Join(errs...)
}
