package main

import (
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/verdict"
)

// unproven lists the programs of the corpus whose verdict is unknown. Every other must get its label.
var unproven = []string{
	"keeps/clientworker",     // a context that is in shared memory is not followed
	"keeps/embeddedoption",   // the server's options are guessed
	"keeps/evicted",          // its Loan is in shared memory
	"keeps/groupcause",       // a context's cause is not followed
	"keeps/movedoptions",     // the order of its options is not known
	"keeps/prependedlink",    // the order of its interceptors is not known
	"keeps/prependedoptions", // the order of its options is not known
	"keeps/pulled",           // iter.Pull's coroutine is not put in order with its caller
	"keeps/quorum",           // how many of several goroutines have been waited for takes counting
	"keeps/reflected",        // protoreflect is not followed
	"keeps/resendable",       // the stream that an interceptor has wrapped may be the call's own
	"keeps/statsend",         // it is kept in a value of the context's
	"keeps/writererror",      // a contract does not say which errors it returns
	"misuse/loantwice",       // the two releases are in different goroutines
	"safe/cloneall",          // a list's elements are not told apart
	"safe/gather",            // it takes counting
	"safe/groupcommit",       // it waits for another goroutine's answer
	"safe/inflight",          // it is removed from the shared map in time
	"safe/oneofchild",        // the child could hold a payload, though only its name is read
}

// untraced lists those whose path ends at the store, since the late use is too far from it to be found.
var untraced = []string{"keeps/busychain", "keeps/lru", "keeps/queuedfields", "keeps/tiered", "keeps/unsafestring"}

var loadCorpus = sync.OnceValues(func() (*program.Source, error) {
	return program.Load("corpus", "./safe/...", "./keeps/...", "./misuse/...", "./testdata/unadopted",
		"./testdata/library", "./testdata/proxy", "./unread/connect")
})

// TestCorpus judges each program by itself. The corpus's own test confirms the labels, by running the programs.
func TestCorpus(t *testing.T) {
	source, err := loadCorpus()
	if err != nil {
		t.Fatal(err)
	}
	for _, root := range source.Roots {
		_, name, _ := strings.Cut(root.Pkg.Path(), "/corpus/")
		if path.Dir(name) == "testdata" || path.Dir(name) == "unread" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report, err := verdict.Check(source.Program(root), verdict.Assumptions{Contracts: contract.BuiltIn()}, verdict.Request{})
			if err != nil {
				t.Fatal(err)
			}
			want := path.Dir(name)
			if slices.Contains(unproven, name) {
				want = "unknown"
			}
			if got := labelOf(report); got != want {
				t.Fatalf("got %s, want %s:\n%s", got, want, format(report))
			}
			if want != "safe" && want != "unknown" && !slices.Contains(untraced, name) && !namesFault(t, report) {
				t.Errorf("the report does not have the line that is marked as the fault:\n%s", format(report))
			}
		})
	}
}

func labelOf(report *verdict.Report) string {
	if len(report.Misuses) > 0 {
		return "misuse"
	}
	for _, worst := range []verdict.Verdict{verdict.Keeps, verdict.Unknown} {
		if slices.ContainsFunc(report.Methods, func(m verdict.Method) bool { return m.Verdict == worst }) {
			return string(worst)
		}
	}
	return "safe"
}

// namesFault reports whether any path in the report has a line that ends in "// fault".
func namesFault(t *testing.T, report *verdict.Report) bool {
	var steps []verdict.Step
	for _, method := range report.Methods {
		steps = append(steps, method.Path...)
	}
	for _, misuse := range report.Misuses {
		steps = append(steps, misuse.Path...)
	}
	return slices.ContainsFunc(steps, func(step verdict.Step) bool {
		text, err := os.ReadFile(step.File)
		if err != nil {
			t.Fatal(err)
		}
		return strings.HasSuffix(strings.Split(string(text), "\n")[step.Line-1], "// fault")
	})
}
