package check

import (
	"fmt"
	"hash/maphash"
	"strings"
)

// A History is what has happened to a block. Steps that it has not reached are
// empty.
type History struct {
	Size      int
	Method    string // of the call that borrowed it, known from its release
	DryRun    bool   // whether it was only watched as if it had been borrowed
	Allocated Stack
	Frozen    Stack
	Released  Stack // of the last handle to go
}

// NoteRelease records that the caller is releasing a handle. The method may be "".
func (h *History) NoteRelease(method string) {
	h.Released = Here()
	if method != "" {
		h.Method = method
	}
}

// WriteAfterFreeze is the headline of a report that frozen bytes were written to.
func (h *History) WriteAfterFreeze() string {
	return fmt.Sprintf("write to %s after they were frozen", h.subject())
}

// AfterRelease is the headline of a report of some access to released bytes.
func (h *History) AfterRelease(access string) string {
	return fmt.Sprintf("%s %s after their release", access, h.subject())
}

func (h *History) subject() string {
	if h.Method == "" {
		return fmt.Sprintf("%d bytes", h.Size)
	}
	return fmt.Sprintf("%d bytes borrowed by %s", h.Size, h.Method)
}

// Sections returns the stacks for a report, the latest first.
func (h *History) Sections() string {
	return Section("Released", h.Released.String()) + Section("Frozen", h.Frozen.String()) + Section("Allocated", h.Allocated.String())
}

// Section returns a stack under a heading, to append to a report, or "" if the
// stack is empty.
func Section(event, stack string) string {
	if stack == "" {
		return ""
	}
	return "\n\n" + event + " at:\n  " + strings.ReplaceAll(strings.TrimSuffix(stack, "\n"), "\n", "\n  ")
}

var seed = maphash.MakeSeed()

// Sum returns a checksum of data, which is only comparable within the process.
func Sum(data []byte) uint64 { return maphash.Bytes(seed, data) }
