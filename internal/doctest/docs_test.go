package doctest

import (
	"os"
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
	"pb " + module + "/internal/testpb", "google.golang.org/grpc/credentials", "crypto/tls",
}

const given = `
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
	tlsConfig     *tls.Config
	dialOptions   []grpc.DialOption
	serverOptions []grpc.ServerOption
)
`

var (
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

// ownModule has the pages whose snippets need heavy imports. A test in their own module compiles them.
var ownModule = []string{"connect.md", "flight.md"}

func TestCodeCompiles(t *testing.T) {
	c := NewCompiler(t, imports, given)
	if c.check(`r.NewBuffer("large")`) == nil {
		t.Fatal("a wrong snippet passed")
	}
	count := 0
	for path, text := range pages(t) {
		if !slices.Contains(ownModule, filepath.Base(path)) {
			count += c.CheckPage(t, path)
		}
		if strings.Contains(strings.ToLower(text), "```golang") {
			t.Errorf("%s has Go in a fence that is not compiled", path)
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
