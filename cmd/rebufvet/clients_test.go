package main

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/txtar"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/verdict"
)

// clientImports are the packages that a case may use, by the last element of their paths.
var clientImports = []string{
	"bytes", "context", "encoding/json", "fmt", "io", "log", "log/slog", "net", "net/http", "os", "reflect", "runtime/pprof", "slices", "sync", "time",
	"golang.org/x/sync/errgroup", "google.golang.org/grpc", "google.golang.org/grpc/metadata", "google.golang.org/grpc/stats",
	"google.golang.org/protobuf/proto", "google.golang.org/protobuf/types/known/anypb", "google.golang.org/protobuf/types/known/typepb",
	"github.com/rebuf/rebuf", "example.com/library", "example.com/library/files",
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// clientProgram returns the source of a case. One whose name starts with "stream" scopes a stream, and one
// whose name starts with "unscoped" scopes nothing.
func clientProgram(common, name, text string) string {
	scoped := "pb.TestService_UnaryCall_FullMethodName"
	switch {
	case strings.HasPrefix(name, "stream"):
		scoped = "pb.TestService_StreamingOutputCall_FullMethodName"
	case strings.HasPrefix(name, "unscoped"):
		scoped = ""
	}
	body := strings.Replace(strings.TrimPrefix(common, "package main"), "scopedMethod", scoped, 1) + text
	header := "package main\nimport pb \"google.golang.org/grpc/interop/grpc_testing\"\n"
	for _, imported := range clientImports {
		if regexp.MustCompile(`\b` + path.Base(imported) + `\.[A-Z]`).MatchString(body) {
			header += fmt.Sprintf("import %q\n", imported)
		}
	}
	return header + body
}

// loadClients writes the cases to a module with the corpus's requirements, and the library to another.
func loadClients(t *testing.T, cases []txtar.File) *program.Source {
	t.Helper()
	corpus, err := filepath.Abs("corpus")
	if err != nil {
		t.Fatal(err)
	}
	_, requirements, _ := strings.Cut(readFile(t, "corpus/go.mod"), "\n")
	requirements = regexp.MustCompile(`=> (\.\S*)`).ReplaceAllStringFunc(requirements, func(target string) string {
		return fmt.Sprintf("=> %q", filepath.Join(corpus, strings.TrimPrefix(target, "=> ")))
	})
	files := map[string]string{
		"go.mod": "module example.com/clients\n" + requirements +
			"require example.com/library v0.0.0\nreplace example.com/library => ./library\n",
		"go.sum":                 readFile(t, "corpus/go.sum"),
		"library/go.mod":         "module example.com/library\ngo 1.26.0\n",
		"library/library.go":     readFile(t, "corpus/testdata/clients/library.txt"),
		"library/files/files.go": readFile(t, "corpus/testdata/clients/files.txt"),
	}
	common := readFile(t, "corpus/testdata/clients/common.txt")
	for _, c := range cases {
		name, _, _ := strings.Cut(c.Name, " ")
		files[name+"/main.go"] = clientProgram(common, name, string(c.Data))
	}
	dir := t.TempDir()
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("GOWORK", "off")
	source, err := program.Load(dir, "./...")
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func TestClients(t *testing.T) {
	cases := txtar.Parse([]byte(readFile(t, "corpus/testdata/clients/cases.txt"))).Files
	source := loadClients(t, cases)
	for _, c := range cases {
		name, want, _ := strings.Cut(c.Name, " ")
		t.Run(name, func(t *testing.T) {
			i := slices.IndexFunc(source.Roots, func(root *ssa.Package) bool { return path.Base(root.Pkg.Path()) == name })
			var request verdict.Request
			if strings.HasPrefix(name, "unscoped") {
				request.Methods = []string{"UnaryCall"}
			}
			judge := func(assume string) *verdict.Report {
				return checkProgram(t, source.Program(source.Roots[i]), assume, request)
			}
			report := judge("")
			method := report.Methods[0]
			if string(method.Verdict) != want {
				t.Fatalf("want %s:\n%s", want, format(report))
			}
			wantFailure := method.Scoped && (method.Verdict == verdict.Keeps || method.Verdict == verdict.Unknown)
			if report.Fails(true) != wantFailure {
				t.Errorf("want a failure under -strict to be %v:\n%s", wantFailure, format(report))
			}
			if method.Verdict == verdict.Unknown {
				settled := judge(strings.Join(method.Suggested, "\n"))
				if settled.Methods[0].Verdict != verdict.Safe {
					t.Errorf("the lines %q do not settle it:\n%s", method.Suggested, format(settled))
				}
			}
		})
	}
}
