package verdict

import (
	"slices"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/interp"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

const (
	assumesOptions = "code outside these packages gives the server no interceptor or stats handler that keeps messages"
	assumesOrder   = "ServerOptions will come after the server's own interceptors"
	assumesLoans   = "the code that is handed a Loan releases it after its last use of the message"
)

// judge returns the worst verdict of a method's implementations.
func (c *checker) judge(config *interp.Config, name string, mode interp.Mode) Judgement {
	j := Judgement{Option: WithScopes, Verdict: NothingBorrowed}
	if mode == interp.Messages {
		j.Option = WithMessageScopes
	}
	for _, method := range served(c.methods[name]) {
		for _, around := range stacks(method) {
			c.weigh(&j, config.Serve(method, around))
			// More interceptors will not make it clearer, and each run may take the whole budget.
			if j.Verdict == Keeps || j.Reason == interp.TooManyPaths {
				break
			}
		}
		if method.Server.Open {
			j.Assumed = append(j.Assumed, assumesOptions)
		}
		if !method.Server.HasRebuf && len(interceptors(method)) > 0 {
			j.Assumed = append(j.Assumed, assumesOrder)
		}
	}
	slices.Sort(j.Assumed)
	j.Assumed = slices.Compact(j.Assumed)
	if j.Verdict != Safe {
		j.Assumed = nil
	}
	return j
}

// served leaves out the implementations on servers that do not use rebuf, if there is one on a server that does.
func served(methods []*program.Method) []*program.Method {
	if !slices.ContainsFunc(methods, func(m *program.Method) bool { return m.Server.HasRebuf }) {
		return methods
	}
	return slices.DeleteFunc(slices.Clone(methods), func(m *program.Method) bool {
		return !m.Server.HasRebuf && !m.Server.Open && !m.Server.Guessed
	})
}

func interceptors(method *program.Method) []program.Interceptor {
	if method.Handler == nil {
		return nil
	}
	if method.Unary() {
		return method.Server.Unary
	}
	return method.Server.Stream
}

// stacks returns the ways in which a method is run. An interceptor that may be missing
// cannot be relied on to abandon or to clone, so each is then also run without the others.
func stacks(method *program.Method) []interp.Stack {
	server := method.Server
	all := interp.Stack{Interceptors: interceptors(method), Stats: server.Stats, Guessed: server.Guessed}
	if server.Certain || len(all.Interceptors) == 0 {
		return []interp.Stack{all}
	}
	stacks := []interp.Stack{{}}
	for i := range all.Interceptors {
		if len(all.Interceptors) > 1 {
			stacks = append(stacks, interp.Stack{Interceptors: all.Interceptors[i : i+1], Guessed: server.Guessed})
		}
	}
	if server.Guessed {
		all.Interceptors = nil // in which order is not known, nor whether they ever meet
		if len(stacks) == 1 {
			all.Interceptors = interceptors(method)
		}
	}
	return append(stacks, all)
}

// weigh makes j at least as bad as the result of a run.
func (c *checker) weigh(j *Judgement, result *interp.Result) {
	j.Assumed = append(j.Assumed, result.Assumptions...)
	if result.Lent && j.Verdict == NothingBorrowed {
		j.Verdict = Safe
	}
	findings := result.Findings
	if result.HandsOver {
		j.Assumed = append(j.Assumed, assumesLoans)
		if c.loanFault != nil {
			handed := *c.loanFault
			handed.Scoped = true
			if handed.Doubt == "" {
				handed.Doubt = "it hands a message over with its Loan, and code that is handed Loans misuses one"
			}
			findings = append(findings, handed)
		}
	}
	for _, f := range findings {
		isLate := f.Kind != interp.SecondRelease && f.Kind != interp.FrozenWrite
		switch {
		case j.Verdict == Keeps, !isLate:
		case f.Doubt == "":
			j.Verdict, j.Reason, j.Path, j.At = Keeps, "", c.path(f.Path), c.step(f.At.Pos, f.At.What)
		case (f.Scoped || f.Adopted) && (j.Verdict != Unknown || f.Doubt == interp.TooManyPaths):
			j.Verdict, j.Reason, j.Path = Unknown, f.Doubt, c.path(f.Path)
		}
	}
}
