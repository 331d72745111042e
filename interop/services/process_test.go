package services

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// Install covers a whole process and cannot be undone, so a test that calls it runs in a
// child: a copy of the test binary that runs nothing else.

// childVariable holds the name of the test that a child was started for.
const childVariable = "REBUF_SERVICES_CHILD"

func inChild(t *testing.T) bool { return os.Getenv(childVariable) == t.Name() }

// runChild runs t again in a child, and returns the child's output.
func runChild(t *testing.T) string {
	t.Helper()
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=5m", "-test.run="+strings.Join(levels, "/"))
	child.Env = append(os.Environ(), childVariable+"="+t.Name(), "GORACE=atexit_sleep_ms=0")
	out, err := child.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("in its own process: %v\n%s", err, out)
	}
	return string(out)
}

// runAlone is t.Run in a child.
func runAlone(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) {
		if inChild(t) {
			test(t)
		} else {
			runChild(t)
		}
	})
}
