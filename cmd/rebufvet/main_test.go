package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/verdict"
)

// check returns the report on one of the corpus's packages, with contracts added from a file's text.
func check(t *testing.T, name, assume string, request verdict.Request) *verdict.Report {
	t.Helper()
	source, err := loadCorpus()
	if err != nil {
		t.Fatal(err)
	}
	i := slices.IndexFunc(source.Roots, func(root *ssa.Package) bool {
		return strings.HasSuffix(root.Pkg.Path(), "/"+name)
	})
	report := checkProgram(t, source.Program(source.Roots[i]), assume, request)
	dir, err := filepath.Abs(filepath.Join("corpus", name))
	if err != nil {
		t.Fatal(err)
	}
	shortenFiles(report, dir)
	return report
}

func checkProgram(t *testing.T, p *program.Program, assume string, request verdict.Request) *verdict.Report {
	t.Helper()
	assumed, err := verdict.ReadAssumptions("assume.txt", assume)
	if err != nil {
		t.Fatal(err)
	}
	report, err := verdict.Check(p, assumed, request)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestAllMethodsOfAProgramWithoutRebuf(t *testing.T) {
	want, err := os.ReadFile("corpus/testdata/unadopted/report.txt")
	if err != nil {
		t.Fatal(err)
	}
	for range 3 { // the same on every run
		report := check(t, "testdata/unadopted", "", verdict.Request{All: true})
		if got := format(report); got != string(want) {
			t.Fatalf("got:\n%s\nwant:\n%s", got, want)
		}
		if report.Fails(true) {
			t.Fatal("the report fails, though no method is scoped")
		}
	}
}

func TestOptionsAreSafeTogether(t *testing.T) {
	report := check(t, "testdata/proxy", "", verdict.Request{All: true})
	wantParts(t, format(report), "Blobs/Call: safe", "Blobs/Other: safe", "Blobs/Other is left out")
	chosen := slices.Concat(report.Options.Scopes, report.Options.MessageScopes)
	if want := []string{"/rebuf.test.Blobs/Call"}; !slices.Equal(chosen, want) {
		t.Errorf("got the options %v, want %v", chosen, want)
	}
}

func TestContractsDecideWhatCannotBeFollowed(t *testing.T) {
	const put = "(github.com/rebuf/rebuf/cmd/rebufvet/corpus/testdata/library.Store).Put"
	for _, c := range []struct {
		assume             string
		want               string
		fails, failsStrict bool
	}{
		{"", "unknown (WithScopes)\n    an unknown implementation of " + put, false, true},
		{"reads " + put + " every store copies", "safe (WithScopes)\n    assumes: " + put + " reads: every store copies", false, false},
		{"reads " + put + "t a slip", "assume.txt:1: contract names nothing that is called", false, true},
		{"trust /rebuf.test.Blobs/Call it is tested", "safe (WithScopes)\n    assumes: /rebuf.test.Blobs/Call is trusted: it is tested", false, false},
		{"trust /rebuf.test.Blobs/Call it is tested\nkeeps " + put + " some stores cache", "keeps (WithScopes)", true, true},
		{"keeps " + put + " some stores cache", "keeps (WithScopes)", true, true},
	} {
		report := check(t, "testdata/library", c.assume, verdict.Request{})
		wantParts(t, format(report), c.want)
		if report.Fails(false) != c.fails || report.Fails(true) != c.failsStrict {
			t.Errorf("with %q it fails: %v, and when strict: %v", c.assume, report.Fails(false), report.Fails(true))
		}
	}
}

func TestAnUnknownComesWithItsContract(t *testing.T) {
	const line = "reads (github.com/rebuf/rebuf/cmd/rebufvet/corpus/testdata/library.Store).Put it stores none of its arguments, not even in another"
	wantParts(t, format(check(t, "testdata/library", "", verdict.Request{})), "in an -assume file:\n        "+line+"\n")
}

func TestCalledMethodsAreListed(t *testing.T) {
	report := check(t, "misuse/clientrows", "", verdict.Request{All: true})
	wantParts(t, format(report), "Blobs/Download: keeps (WithScopes), as a client")
	if slices.Contains(report.Options.Scopes, "/rebuf.test.Blobs/Download") {
		t.Error("the options have a method whose caller keeps its messages")
	}
}

func TestProgress(t *testing.T) {
	var terminal strings.Builder
	check(t, "keeps/cache", "", verdict.Request{Progress: progress{&terminal}.show})
	wantParts(t, terminal.String(), "\rjudging 1 of 1: /rebuf.test.Blobs/Call ")

	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if newProgress(file).terminal != nil {
		t.Error("a file is taken for a terminal")
	}
}

func TestConnectIsNeverSafe(t *testing.T) {
	report := check(t, "unread/connect", "", verdict.Request{All: true})
	const unknown = "unknown (WithScopes)\n    Connect serves it, and rebufvet does not read Connect's handlers"
	wantParts(t, format(report),
		"Blobs/Call: "+unknown, // although its gRPC handler is safe
		"Blobs/Upload: unknown (if given to WithScopes)",
		"main.go:52: registered with Connect",
		"ByteStream/Write: unknown (if given to WithScopes)\n    Connect serves it",
		"ByteStream/Read: unknown (if given to WithScopes)\n    it calls a Connect client",
		"main.go:53: a Connect handler was not read",
		"main.go:45: a Connect client's replies were not followed",
		"No method was found safe",
	)
	if report.Fails(false) || !report.Fails(true) {
		t.Errorf("it fails: %v, and when strict: %v", report.Fails(false), report.Fails(true))
	}
}

func TestCommand(t *testing.T) {
	bad := filepath.Join(t.TempDir(), "assume.txt")
	if err := os.WriteFile(bad, []byte("# ours\nreads example.com/store.Put\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	unexplained := filepath.Join(t.TempDir(), "trust.txt")
	if err := os.WriteFile(unexplained, []byte("\ntrust /pkg.Service/Get\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Chdir("corpus")
	for _, c := range []struct {
		args   string
		status int
		output string
	}{
		{"", exitError, "usage: rebufvet"},
		{"./safe/clone -all", exitError, "usage: rebufvet"},
		{"-h", exitClean, "-strict"},
		{"./testdata/broken", exitError, "main.go:4:15: undefined: missing"},
		{"./testdata/absent", exitError, "directory not found"},
		{"-assume absent.txt .", exitError, "absent.txt"},
		{"-assume " + bad + " .", exitError, "assume.txt:2: the contract for example.com/store.Put needs a reason"},
		{"-assume " + unexplained + " .", exitError, "trust.txt:2: want a method and a reason"},
		{"-method Absent unicode/utf16", exitError, "no served or called method is named Absent"},
		{"-all unicode/utf16", exitClean, "serve and call no gRPC method"},
		{"./testdata/misnamed", exitFaults, "main.go:14: scoped name matches no method: /rebuf.test.blobs/Call; " +
			"did you mean /rebuf.test.Blobs/Call?\n" + filepath.FromSlash("testdata/misnamed/main.go:14: scoped names are not constants")},
	} {
		var output strings.Builder
		if status := run(strings.Fields(c.args), &output, &output); status != c.status {
			t.Errorf("rebufvet %s: got status %d, want %d", c.args, status, c.status)
		}
		wantParts(t, output.String(), c.output)
	}
}

func TestJSON(t *testing.T) {
	t.Chdir("corpus")
	var stdout strings.Builder
	args := []string{"-json", "-method", "Blobs/Other", "-method", "Blobs/Call", "./keeps/cache"}
	if status := run(args, &stdout, os.Stderr); status != exitFaults {
		t.Errorf("got status %d, want %d", status, exitFaults)
	}
	// The names are spelled out, since they are permanent.
	type judgement struct {
		Option, Verdict string
		Path            []struct {
			File, What string
			Line       int
		}
	}
	var report struct {
		Misuses, Unchecked []struct{}
		Methods            []struct {
			judgement
			Method                 string
			Scoped, Served, Called bool
			WithMessageScopes      judgement
		}
	}
	decoder := json.NewDecoder(strings.NewReader(stdout.String()))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&report); err != nil || len(report.Methods) != 2 {
		t.Fatalf("got %v for:\n%s", err, &stdout)
	}
	method := report.Methods[0]
	if method.Method != "/rebuf.test.Blobs/Call" || !method.Scoped || method.Verdict != "keeps" || len(method.Path) < 4 {
		t.Errorf("want a scoped method that keeps, with its path:\n%s", &stdout)
	}
}
