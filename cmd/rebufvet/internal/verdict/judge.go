package verdict

import (
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/interp"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

const (
	assumesOptions = "code outside these packages gives the server no interceptor or stats handler that keeps messages"
	assumesOrder   = "ServerOptions will come after the server's own interceptors"
	assumesLoans   = "the code that is handed a Loan releases it after its last use of the message"

	notFound = "it is scoped, but these packages neither serve nor call it over gRPC"
)

func newJudgement(mode interp.Mode) Judgement {
	if mode == interp.Messages {
		return Judgement{Option: WithMessageScopes, Verdict: NothingBorrowed}
	}
	return Judgement{Option: WithScopes, Verdict: NothingBorrowed}
}

// judge returns the worse verdict of a method's two sides, since one name scopes both.
func (c *checker) judge(scoped map[string]interp.Mode, name string) Judgement {
	j := c.judgeHandlers(scoped, name)
	switch {
	case c.mayBeCalled(name) && j.Verdict != Keeps:
		calls := c.judgeCalls(scoped, name)
		assumed, doubts := slices.Concat(j.Assumed, calls.Assumed), slices.Concat(j.doubts, calls.doubts)
		if calls.Verdict.isWorseThan(j.Verdict) || !c.isServed(name) && j.Verdict == NothingBorrowed {
			j = calls
			j.AsClient = true
		}
		j.Assumed, j.doubts = assumed, doubts
	case !c.isServed(name) && j.Verdict == NothingBorrowed:
		j.Verdict, j.Reason = Unknown, notFound
		i := slices.IndexFunc(c.scopes.Names, func(scoped program.ScopedName) bool { return scoped.Name == name })
		j.Path = []Step{c.step(c.scopes.Names[i].Call.Pos(), "scoped")}
	}
	slices.Sort(j.Assumed)
	j.Assumed = slices.Compact(j.Assumed)
	if j.Verdict != Safe {
		j.Assumed = nil
	}
	return c.trust(j, name)
}

// judgeHandlers returns the worst verdict of a method's implementations.
func (c *checker) judgeHandlers(scoped map[string]interp.Mode, name string) Judgement {
	j, config := newJudgement(scoped[name]), c.in.WithScoped(scoped)
	alone := map[*ssa.Function]*interp.Result{} // an implementation is often on several servers
	for _, method := range served(c.methods[name]) {
		if alone[method.Func] == nil || method.Func == nil {
			alone[method.Func] = config.Serve(method, interp.Stack{})
		}
		c.judgeOne(&j, config, method, alone[method.Func])
		if method.Server.Open {
			j.Assumed = append(j.Assumed, assumesOptions)
		}
		if !method.Server.HasRebuf && len(interceptors(method)) > 0 {
			j.Assumed = append(j.Assumed, assumesOrder)
		}
	}
	c.judgeConnect(&j, name)
	return j
}

// judgeOne runs one implementation. An interceptor that may be missing cannot be relied on
// to abandon or to clone, so the handler is then run alone, with each, and with all.
func (c *checker) judgeOne(j *Judgement, config *interp.Config, method *program.Method, alone *interp.Result) {
	server := method.Server
	all := interp.Stack{Interceptors: interceptors(method), Stats: server.Stats, Guessed: server.Guessed}
	isWrapped := len(all.Interceptors)+len(all.Stats) > 0
	if !alone.IsClean() && isWrapped && server.Certain {
		c.weigh(j, config.Serve(method, all))
		return
	}
	c.weigh(j, alone)
	if !alone.IsClean() || !isWrapped {
		return
	}
	if len(all.Stats) > 0 {
		c.weigh(j, config.ServeAgain(method, interp.Stack{Stats: all.Stats, Guessed: all.Guessed}, alone))
		all.Stats = nil
	}
	if !server.Certain && !server.Guessed {
		for _, order := range otherOrders(all.Interceptors) {
			c.weigh(j, config.ServeAgain(method, interp.Stack{Interceptors: order, Guessed: true}, alone))
		}
	}
	if !server.Certain && len(all.Interceptors) > 1 {
		for i := range all.Interceptors {
			result := config.ServeAgain(method, interp.Stack{Interceptors: all.Interceptors[i : i+1], Guessed: all.Guessed}, alone)
			c.weigh(j, result)
		}
		if server.Guessed {
			return // their order is not known, nor whether they ever meet
		}
	}
	if len(all.Interceptors) > 0 {
		c.weigh(j, config.ServeAgain(method, all, alone))
	}
}

// otherOrders returns more ways to run interceptors whose list is put together at run time, since they may not
// have been found in their real order: each on the other side of rebuf's if it can be there, and all backwards.
func otherOrders(found []program.Interceptor) [][]program.Interceptor {
	var orders [][]program.Interceptor
	var outside, inside []program.Interceptor
	for _, interceptor := range slices.Backward(found) {
		if interceptor.EitherSide {
			orders = append(orders, []program.Interceptor{{Value: interceptor.Value, Inside: !interceptor.Inside}})
		}
		if interceptor.Inside && !interceptor.EitherSide {
			inside = append(inside, interceptor)
		} else {
			outside = append(outside, program.Interceptor{Value: interceptor.Value})
		}
	}
	if backwards := slices.Concat(outside, inside); len(found) > 1 && !slices.Equal(backwards, found) {
		orders = append(orders, backwards)
	}
	return orders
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
	if method.Unary() {
		return method.Server.Unary
	}
	return method.Server.Stream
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
			j.Verdict, j.Reason, j.Path = Keeps, "", c.path(f.Path)
		case f.Scoped || f.Adopted:
			j.doubts = append(j.doubts, f)
			if j.Verdict != Unknown || f.Doubt == interp.TooManyPaths {
				j.Verdict, j.Reason, j.Path = Unknown, f.Doubt, c.path(f.Path)
			}
		}
	}
}
