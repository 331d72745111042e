package testutil

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const aloneVariable = "REBUF_TEST_ALONE"

// Alone runs body, the whole of a top-level test, in a process of its own. A test
// that weighs the heap needs that if what earlier tests left may expire meanwhile.
func Alone(t *testing.T, body func(*testing.T)) {
	t.Helper()
	if os.Getenv(aloneVariable) == t.Name() {
		body(t)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), aloneVariable+"="+t.Name())
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Errorf("in its own process: %v\n%s", err, out)
	}
}
