// Package check holds what the two lifetime checkers share: the stacks that they
// record, and the checksum by which they notice writes.
package check

import (
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
)

const module = "github.com/rebuf/rebuf"

// A Stack is the innermost frames of a call stack. It is cheap to record, since
// names are only looked up for a report. The zero Stack is empty.
type Stack [40]uintptr

// Here returns the caller's stack.
func Here() (s Stack) {
	runtime.Callers(2, s[:])
	return s
}

func (s *Stack) frames() iter.Seq[runtime.Frame] {
	return func(yield func(runtime.Frame) bool) {
		depth := slices.Index(s[:], 0)
		if depth < 0 {
			depth = len(s)
		}
		frames := runtime.CallersFrames(s[:depth])
		for more := depth > 0; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			if !yield(frame) {
				return
			}
		}
	}
}

// String returns two lines for each frame, as a panic prints them, starting at
// the first that says what the program or gRPC was doing.
func (s *Stack) String() string {
	var text strings.Builder
	for frame := range s.frames() {
		if isMachinery(frame.Function) && text.Len() == 0 || frame.Function == "runtime.goexit" {
			continue
		}
		fmt.Fprintf(&text, "%s\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	return text.String()
}

// isMachinery reports whether a function only moves or watches memory. Those of
// scopes and interceptors do more: they show which event ended a lifetime.
func isMachinery(function string) bool {
	name, ours := strings.CutPrefix(function, module+"/")
	if !ours || strings.HasPrefix(name, "internal/scope.") || strings.HasPrefix(name, "internal/grpcadapter.") {
		return false
	}
	return strings.HasPrefix(name, "internal/") || strings.HasPrefix(name, "rebuftest.")
}
