package trial

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
)

// Content is what payloads are made of.
type Content string

// The zero Content is Random.
const (
	Random Content = ""     // incompressible
	Text   Content = "text" // the Go toolchain's source files
)

func (c Content) String() string { return cmp.Or(string(c), "random") }

// readGoSource fills dst with the Go files under dir, in the order of their names.
func readGoSource(dst []byte, dir string) error {
	tree, rest := os.DirFS(dir), dst
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case len(rest) == 0:
			return fs.SkipAll
		case entry.IsDir() || path.Ext(name) != ".go":
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		rest = rest[copy(rest, text):]
		return err
	})
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("%s has only %d bytes of Go source, and the payloads need %d", dir, len(dst)-len(rest), len(dst))
	}
	return err
}
