package interp

import (
	"cmp"
	"go/token"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A Result is what one run found.
type Result struct {
	Findings []Finding
	// Assumptions are what the run took on trust.
	Assumptions []string
	// Served means that the run was of a method.
	Served bool
	// Lent means that a scope lent something.
	Lent bool
	// LentToReply means that a scope lent to a message that a client received.
	LentToReply bool
	// Entered has the functions whose source was run.
	Entered map[*ssa.Function]bool
	// Returned leads to a return by which a borrowed reply, or the means to borrow one, leaves a client run.
	Returned []Step
	// ReturnsLoan means that the response may hold borrowed memory.
	ReturnsLoan bool
	// SendsLoan means that a message that the served stream sends may hold some.
	SendsLoan bool
	// NeedsHandler means that a stand-in could not take the handler's place.
	NeedsHandler bool
	// HandsOver means that a kept message left the run together with its Loan.
	HandsOver bool
}

// IsClean reports whether the run found nothing that bears on a verdict.
func (r *Result) IsClean() bool {
	return !r.NeedsHandler &&
		!slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.isFault() || f.Scoped || f.Adopted })
}

// HasFault reports whether the run found something that is not in doubt.
func (r *Result) HasFault() bool { return slices.ContainsFunc(r.Findings, Finding.isFault) }

// IsSpent reports whether the run stopped because it had spent its budget.
func (r *Result) IsSpent() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Doubt == TooManyPaths })
}

// doubted puts the faults of a quick run in doubt.
func (r *Result) doubted() *Result {
	for i, f := range r.Findings {
		r.Findings[i].Doubt = cmp.Or(f.Doubt, "there are too many paths to tell whether this one can be taken")
	}
	return r
}

func (r *Result) assume(assumption string) { r.Assumptions = with(r.Assumptions, assumption) }

// A Kind is a kind of fault.
type Kind string

// The kinds, as reports name them.
const (
	LateUse       Kind = "use after release"
	SecondRelease Kind = "second release"
	FrozenWrite   Kind = "write after Freeze"
	EarlyRelease  Kind = "release before the response is encoded"
	AfterClose    Kind = "use after Close"
	Kept          Kind = "use after the call or the next Recv"
	Unclear       Kind = "unclear"
)

// A Finding is a fault, or something that may be one.
type Finding struct {
	Kind Kind
	// Doubt says why it may not be a fault. It is empty if it is one.
	Doubt string
	// Path leads from where the memory came from to the fault. At is its step that is to blame.
	Path []Step
	At   Step
	// Scoped means that it is about memory that a scope lent, or may be.
	Scoped bool
	// Reply means that it is about a message that a client received.
	Reply bool
	// Calls are the calls in the user's code during which the doubt arose, the innermost first.
	Calls []ssa.CallInstruction
	// Adopted means that it is about a Loan that came from other code.
	Adopted bool
	// Allocated means that it is about memory that the program asked a scope for, as with Alloc or NewIn.
	Allocated bool
}

func (f Finding) isFault() bool { return f.Doubt == "" }

// A Step is something that happens in the source.
type Step struct {
	Pos  token.Pos
	What string
}
