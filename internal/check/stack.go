// Package check holds what the two lifetime checkers share: the stacks that they
// record, and the checksum by which they notice writes.
package check

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
)

// Most of rebuf's own functions only move or watch memory. Those of interceptors, and of package scope's
// exported types, do more: they show which event ended a lifetime.
var (
	machinery = regexp.MustCompile(`^github\.com/rebuf/rebuf/(internal/|rebuftest\.)`)
	events    = regexp.MustCompile(`/internal/(grpcadapter\.|scope\.\(\*[A-Z])`)
)

// A Stack is the innermost frames of a call stack. It is cheap to record, since
// names are only looked up for a report. The zero Stack is empty.
type Stack [40]uintptr

// Here returns the caller's stack.
func Here() (s Stack) {
	runtime.Callers(2, s[:])
	return s
}

// String returns two lines for each frame, as a panic prints them, starting at
// the first that says what the program or gRPC was doing.
func (s *Stack) String() string {
	var text strings.Builder
	frames := runtime.CallersFrames(s[:])
	for frame, _ := frames.Next(); frame.PC != 0; frame, _ = frames.Next() {
		leads := text.Len() == 0 && machinery.MatchString(frame.Function) && !events.MatchString(frame.Function)
		if !leads && frame.Function != "runtime.goexit" {
			fmt.Fprintf(&text, "%s\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
		}
	}
	return text.String()
}
