package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	snippet     = regexp.MustCompile("(?s)```go\n(.*?)```")
	importLine  = regexp.MustCompile(`(?m)^import "(.*)"$`)
	declaration = regexp.MustCompile(`(?m)^func `)
)

// A Compiler type-checks snippets against the real packages, as the test's own module has them.
type Compiler struct {
	imports  []string
	given    string
	files    *token.FileSet
	importer types.Importer
}

// NewCompiler returns a Compiler whose snippets may use the imports, and what given declares. An
// import is a path, or a name, a space and a path.
func NewCompiler(t *testing.T, imports []string, given string) Compiler {
	t.Helper()
	args := []string{"list", "-export", "-f", "{{.ImportPath}}={{.Export}}"}
	for _, spec := range imports {
		_, path := splitImport(spec)
		args = append(args, path)
	}
	out, err := exec.CommandContext(t.Context(), "go", args...).Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	exports := make(map[string]string)
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		exports[path] = file
	}
	files := token.NewFileSet()
	open := func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }
	return Compiler{imports, given, files, importer.ForCompiler(files, "gc", open)}
}

func splitImport(spec string) (name, path string) {
	if name, path, named := strings.Cut(spec, " "); named {
		return name, path
	}
	return "", spec
}

// CheckPage fails t for each Go snippet of a Markdown file that does not compile. It returns how
// many snippets the file has.
func (c Compiler) CheckPage(t *testing.T, path string) (count int) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	matches := snippet.FindAllStringSubmatch(string(text), -1)
	for _, match := range matches {
		if err := c.check(match[1]); err != nil {
			t.Errorf("%s:\n%s%v", path, match[1], err)
		}
	}
	return len(matches)
}

// check takes declarations or statements, and excuses only what is unused.
func (c Compiler) check(code string) error {
	source := "package docs\n"
	for _, spec := range c.imports {
		name, path := splitImport(spec)
		source += fmt.Sprintf("import %s %q\n", name, path)
	}
	for _, match := range importLine.FindAllStringSubmatch(code, -1) {
		if !slices.Contains(c.imports, match[1]) {
			return fmt.Errorf("unknown import %s", match[1])
		}
	}
	code = importLine.ReplaceAllString(code, "")
	if !declaration.MatchString(code) {
		code = "func _() error {\n" + code + "\nreturn nil\n}"
	}
	file, err := parser.ParseFile(c.files, "snippet", source+c.given+code, 0)
	if err != nil {
		return err
	}
	config := types.Config{Importer: c.importer, Error: func(found error) {
		if !strings.Contains(found.Error(), "and not used") {
			err = errors.Join(err, found)
		}
	}}
	_, _ = config.Check("docs", c.files, []*ast.File{file}, nil) // Error has seen them all
	return err
}
