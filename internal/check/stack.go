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
			if frame, more = frames.Next(); !yield(frame) {
				return
			}
		}
	}
}

// Has reports whether the function of the given full name is on the stack.
func (s *Stack) Has(function string) bool {
	for frame := range s.frames() {
		if frame.Function == function {
			return true
		}
	}
	return false
}

// String returns two lines for each frame, as a panic prints them, starting at
// the first that is outside rebuf's machinery.
func (s *Stack) String() string {
	var text strings.Builder
	for frame := range s.frames() {
		machinery := strings.HasPrefix(frame.Function, module+"/internal/") || strings.HasPrefix(frame.Function, module+"/rebuftest.")
		if machinery && text.Len() == 0 || frame.Function == "runtime.goexit" {
			continue
		}
		fmt.Fprintf(&text, "%s\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	return text.String()
}
