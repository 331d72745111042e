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
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/rebuf/rebuf"

// imports and given are what a snippet may use without declaring it.
var imports = []string{
	"bytes", "context", "expvar", "io", "log", "log/slog", "net/http", "net/http/httputil", "os", "testing",
	"google.golang.org/grpc", "google.golang.org/grpc/encoding",
	"google.golang.org/protobuf/encoding/protojson", "google.golang.org/protobuf/proto",
	"github.com/prometheus/client_golang/prometheus", "go.opentelemetry.io/otel",
	module, module + "/pool", module + "/autopool", module + "/compress/zstd",
	module + "/rebuftest", module + "/rebufotel", module + "/rebufprom", module + "/rebufdebug", module + "/rebufproto",
}

const given = `
import pb "` + module + `/internal/testpb"

type server struct{}

var (
	r             *rebuf.Recycler
	t             *testing.T
	ctx           context.Context
	err           error
	n             int
	addr          string
	data          []byte
	file          *os.File
	req           *pb.Blob
	client        pb.BlobsClient
	stream        pb.Blobs_DownloadServer
	creds         grpc.DialOption
	dialOptions   []grpc.DialOption
	serverOptions []grpc.ServerOption
)
`

var (
	snippet     = regexp.MustCompile("(?s)```go\n(.*?)```")
	importLine  = regexp.MustCompile(`(?m)^import "(.*)"$`)
	declaration = regexp.MustCompile(`(?m)^func `)
	link        = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// pages returns the text of each Markdown file, by path.
func pages(t *testing.T) map[string]string {
	texts := make(map[string]string)
	for _, pattern := range []string{"*.md", "docs/*.md", "bench/*.md", "examples/*/*.md"} {
		paths, _ := filepath.Glob(filepath.Join("..", "..", pattern))
		if len(paths) == 0 {
			t.Fatalf("no page matches %s", pattern)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			texts[path] = string(text)
		}
	}
	return texts
}

// A compiler type-checks snippets against the real packages.
type compiler struct {
	files    *token.FileSet
	importer types.Importer
}

func newCompiler(t *testing.T) compiler {
	args := append([]string{"list", "-export", "-f", "{{.ImportPath}}={{.Export}}", module + "/internal/testpb"}, imports...)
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
	return compiler{files, importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })}
}

// check takes declarations or statements, and excuses only what is unused.
func (c compiler) check(code string) error {
	source := "package docs\n"
	for _, path := range imports {
		source += fmt.Sprintf("import %q\n", path)
	}
	for _, match := range importLine.FindAllStringSubmatch(code, -1) {
		if !slices.Contains(imports, match[1]) {
			return fmt.Errorf("unknown import %s", match[1])
		}
	}
	if code = importLine.ReplaceAllString(code, ""); !declaration.MatchString(code) {
		code = "func _() error {\n" + code + "\nreturn nil\n}"
	}
	file, err := parser.ParseFile(c.files, "snippet", source+given+code, 0)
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

func TestCodeCompiles(t *testing.T) {
	c := newCompiler(t)
	if c.check(`r.NewBuffer("large")`) == nil {
		t.Fatal("a wrong snippet passed")
	}
	count := 0
	for path, text := range pages(t) {
		for _, match := range snippet.FindAllStringSubmatch(text, -1) {
			count++
			if err := c.check(match[1]); err != nil {
				t.Errorf("%s:\n%s%v", path, match[1], err)
			}
		}
	}
	if count == 0 {
		t.Error("found no code")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	texts := pages(t)
	for path, text := range texts {
		for _, match := range link.FindAllStringSubmatch(snippet.ReplaceAllString(text, ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			_, err := os.Stat(target)
			if err != nil || match[2] != "" && !slices.Contains(anchors(texts[target]), match[2]) {
				t.Errorf("%s: broken link %s", path, match[0])
			}
		}
	}
}

func anchors(text string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
