package trap

import (
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/rebuf/rebuf/internal/check"
)

// explain reads a process's crash output to its end. It returns a report if the
// process ran into one of the ledger's traps, and otherwise "".
func explain(crashOutput io.Reader, ledger io.ReaderAt) string {
	const enough = 1 << 20 // the goroutine at fault comes first
	head, _ := io.ReadAll(io.LimitReader(crashOutput, enough))
	_, _ = io.Copy(io.Discard, crashOutput) // the process cannot exit until it has written the rest
	crash := string(head)

	// The second form is for a fault outside Go code.
	signal := regexp.MustCompile(`(?m)^(?:\[signal SIG(?:SEGV|BUS)|PC=).* addr=0x([0-9a-f]{1,16})\b`).FindStringSubmatchIndex(crash)
	if signal == nil {
		return ""
	}
	addr, _ := strconv.ParseUint(crash[signal[2]:signal[3]], 16, 64) // the pattern admits nothing invalid
	e := find(ledger, uintptr(addr))
	if e.Sequence == 0 {
		return ""
	}
	if strings.Contains(e.History.Released.String(), "runtime.sigpanic\n") {
		// Under debug.SetPanicOnFault, a deferred Release ran after the fault.
		e.Kind, e.History.Released = Frozen, check.Stack{}
	}
	headline, advice := e.History.WriteAfterFreeze(), "Freeze and Hold make all of a Buffer read-only, for good. Finish writing first."
	switch {
	case e.Kind == Frozen:
	case e.History.Method != "":
		headline, advice = e.History.AfterRelease("use of"), "To keep borrowed bytes, copy them with bytes.Clone, or call Scope.Keep or Scope.Abandon."
	default:
		headline, advice = e.History.AfterRelease("use of"), "Release or Close after the last use. A unary handler returns a Buffer's bytes through Scope.Hold."
	}
	return "\nrebuftest: " + e.Test + ": " + headline + check.Section("Accessed", firstStack(crash[signal[1]:])) + e.History.Sections() + "\n\n" + advice + "\n"
}

// firstStack returns the first goroutine of a traceback in the form of a
// check.Stack, without the frames that raised the crash.
func firstStack(traceback string) string {
	_, traceback, _ = strings.Cut(traceback, "\ngoroutine ")
	traceback, _, _ = strings.Cut(traceback, "\n\n")
	frame := regexp.MustCompile(`(?m)^(?:(created by \S+).*|(\S+)\(.*\))\n\t(.*:\d+)(?: .*)?$`)
	var stack strings.Builder
	for _, match := range frame.FindAllStringSubmatch(traceback, -1) {
		switch function := match[1] + match[2]; function {
		case "runtime.sigpanic", "panic":
			stack.Reset()
		case "runtime.goexit":
		default:
			stack.WriteString(function + "\n\t" + match[3] + "\n")
		}
	}
	return stack.String()
}
