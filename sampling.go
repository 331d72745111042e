package rebuf

import (
	"fmt"
	"log/slog"

	"github.com/rebuf/rebuf/internal/check"
	"github.com/rebuf/rebuf/internal/check/sample"
)

// A Fault is a misuse of borrowed memory, found by [WithSampling].
type Fault struct {
	Kind FaultKind
	// Method is the full name of the method whose call borrowed the memory. It is
	// empty for a Buffer that no call held, and for Alloc on a client's scope.
	Method string
	// The stacks are for people to read. That of the misuse itself is unknown;
	// package rebuftest can find it.
	AllocationStack string
	ReleaseStack    string
	// DryRun means that the method is not scoped, and no harm was done: this would be a
	// fault if it were. A method has at most one for its payloads, and one for its other parts.
	// See [WithSurvey].
	DryRun bool
}

// A FaultKind is a way of misusing memory. Its values suit a metric's label.
type FaultKind string

const (
	// FaultWriteAfterFreeze means that frozen bytes changed before their release.
	FaultWriteAfterFreeze FaultKind = "write_after_freeze"
	// FaultWriteAfterRelease means that bytes changed after their release.
	FaultWriteAfterRelease FaultKind = "write_after_release"
	// FaultKeptAfterRelease means that the program still referred to bytes long
	// after their release, as a cache would. It need not have read them: a message
	// that is kept for its other fields should have its payloads set to nil.
	FaultKeptAfterRelease FaultKind = "kept_after_release"
	// FaultKeptPart is only for a dry run. It means that the program kept no payload of a
	// message, but another part, such as a sub-message, a list or a small bytes field.
	// That rules out [WithMessageScopes]. The other kinds rule out [WithScopes] too.
	FaultKeptPart FaultKind = "kept_part"
)

// WithSampling checks one in oneIn of the allocations for Buffers and scopes,
// chosen at random, and is cheap enough for production at one in 1,000. It never
// crashes the process or changes any bytes. OneIn must be positive.
//
// Faults go to report, or to slog's default logger if that is nil. Calls come one
// at a time, on a goroutine that holds no locks: seconds after a write, and
// several collections after a reference was kept. Sampling pauses if they block.
// A panic in one is logged.
//
// Samples are held for ten seconds after their release, and sampling pauses while those come to
// 32 MiB or 1,024 allocations. Up to 3,072 more are watched for an hour, without being held. The
// collector sees references, not reads, and a goroutine may hold a few dead ones. So what the program
// itself has released, by Recv, Close or Release, is reported as kept only if more of it survives than
// the goroutines would explain. A late write to a struct or a small bytes field is not found.
//
// With [WithSurvey], it also makes a dry run of the methods that are not scoped.
func WithSampling(oneIn int, report func(Fault)) Option {
	if oneIn <= 0 {
		panic(fmt.Sprintf("rebuf: sampling rate of one in %d is not positive", oneIn))
	}
	if report == nil {
		report = logFault
	}
	deliver := func(kind sample.Kind, h *check.History) {
		defer func() {
			if cause := recover(); cause != nil {
				slog.Error("rebuf: the function given to WithSampling panicked", "panic", cause)
			}
		}()
		report(Fault{
			Kind: FaultKind(kind), Method: h.Method, DryRun: h.DryRun,
			AllocationStack: h.Allocated.String(), ReleaseStack: h.Released.String(),
		})
	}
	return func(c *config) { c.Watcher = &sample.Sampler{OneIn: oneIn, Report: deliver} }
}

func logFault(f Fault) {
	log, message := slog.Error, "rebuf: borrowed memory was misused"
	if f.DryRun {
		log, message = slog.Warn, "rebuf: a dry run found that the method is not safe to scope"
	}
	if f.Kind == FaultKeptPart {
		message = "rebuf: a dry run found that the method is not safe for WithMessageScopes"
	}
	log(message, "kind", string(f.Kind), "method", f.Method,
		"allocation_stack", f.AllocationStack, "release_stack", f.ReleaseStack)
}
