package interp

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// TestFunctions runs each function in testdata/functions.go on borrowed bytes, which expire when it returns.
// A function's name starts with what must be found: Clean, Fault or Doubt.
func TestFunctions(t *testing.T) {
	text, err := os.ReadFile("testdata/functions.go")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, content := range map[string][]byte{"go.mod": []byte("module functions\ngo 1.26\n"), "functions.go": text} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("GOWORK", "off")
	source, err := program.Load(dir, ".")
	if err != nil {
		t.Fatal(err)
	}
	config := New(source.Program(source.Roots...), contract.BuiltIn()).WithScoped(nil)
	for name, member := range source.Roots[0].Members {
		fn, isFunction := member.(*ssa.Function)
		if !isFunction || fn.Object() == nil || !fn.Object().Exported() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			result := withEnoughCare(func(care care) *Result { return runOnLoan(config, fn, care) })
			if got := outcome(result); !strings.HasPrefix(strings.ToLower(name), got) {
				t.Errorf("got %s: %+v", got, result.Findings)
			}
		})
	}
}

func runOnLoan(config *Config, fn *ssa.Function, care care) *Result {
	m, st := config.newMachine(fn)
	m.care = care
	return m.run(st, func(st *state) {
		l := lendBytesTo(m, st)
		for _, end := range m.enter(st, &call{signature: fn.Signature, args: []*value{st.held()}}, fn, nil) {
			l.st = end
			l.close()
		}
	})
}
