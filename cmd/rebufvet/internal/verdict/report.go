package verdict

import (
	"slices"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/interp"
)

// A Verdict says whether a method may be scoped.
type Verdict string

// The verdicts. Of a method's several implementations, the one that comes last here decides.
const (
	NothingBorrowed Verdict = "nothing borrowed"
	Safe            Verdict = "safe"
	Unknown         Verdict = "unknown"
	Keeps           Verdict = "keeps"
)

func (v Verdict) isWorseThan(other Verdict) bool {
	order := []Verdict{NothingBorrowed, Safe, Unknown, Keeps}
	return slices.Index(order, v) > slices.Index(order, other)
}

// The options that scope a method.
const (
	WithScopes        = "WithScopes"
	WithMessageScopes = "WithMessageScopes"
)

// A Report is all that was found in a program. Its JSON form is permanent.
type Report struct {
	Methods []Method `json:"methods"`
	// Misuses are faults, whether or not in a method.
	Misuses []Problem `json:"misuses"`
	// Unchecked is what could not be read, and so may hide a method or a scoped name.
	Unchecked []Problem `json:"unchecked"`
	// Options are set if every method was judged.
	Options *Options `json:"options,omitempty"`
}

// A Method is judged under the option that scopes it, or else under WithScopes.
type Method struct {
	Name   string `json:"method"`
	Scoped bool   `json:"scoped"`
	Served bool   `json:"served"`
	Called bool   `json:"called"`
	Judgement
	// Messages is set if the method was also judged under WithMessageScopes.
	Messages *Judgement `json:"withMessageScopes,omitempty"`
}

// A Judgement is a verdict and its grounds.
type Judgement struct {
	Option  string  `json:"option"`
	Verdict Verdict `json:"verdict"`
	// AsClient means that the verdict is that of the calls of the method, and not of its handlers.
	AsClient bool `json:"asClient,omitempty"`
	// Reason says why the verdict is unknown, or why a client borrows nothing.
	Reason string `json:"reason,omitempty"`
	// Path is set if the verdict is keeps or unknown.
	Path []Step `json:"path,omitempty"`
	// Assumed is set if the verdict is safe.
	Assumed []string `json:"assumed,omitempty"`
	// Suggested is set if the verdict is unknown. It has the lines of an -assume file that would make it safe.
	Suggested []string `json:"suggested,omitempty"`

	doubts []interp.Finding // all that stands in the way of a safe verdict
}

// A Problem is a fault other than a method's verdict.
type Problem struct {
	Kind string `json:"kind"`
	Step
	Path []Step `json:"path,omitempty"`
}

// A Step is something that happens on one line.
type Step struct {
	File string `json:"file"`
	Line int    `json:"line"`
	What string `json:"what"`
}

// Options lists the methods that are safe together, by the option to give them.
type Options struct {
	Scopes        []string `json:"withScopes"`
	MessageScopes []string `json:"withMessageScopes"`
	// LeftOut are those that are safe only while some method that they call is not scoped.
	LeftOut []string `json:"leftOut"`
}

// Fails reports whether there is a misuse, or a scoped method that keeps. If strict, so does one that is unknown.
func (r *Report) Fails(strict bool) bool {
	for _, method := range r.Methods {
		if method.Scoped && (method.Verdict == Keeps || strict && method.Verdict == Unknown) {
			return true
		}
	}
	return len(r.Misuses) > 0 || strict && len(r.Unchecked) > 0
}
