package verdict

import (
	"maps"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/interp"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

const (
	needsScope  = "no call of it has a context with a scope; a client also needs NewScope"
	returnsLoan = "a borrowed reply or its scope is returned to callers that cannot all be followed"
	fromOutside = "code outside these packages may pass in a context with a scope; give rebufvet the main package"
)

// maxCallers is how many levels of callers are run, above a function that makes a scope.
const maxCallers = 8

// A clientCheck judges the calls of one method under one choice of scoped methods.
type clientCheck struct {
	*checker
	config *interp.Config
	// assumesScope means that the program has no scope for these calls, and is run as if it had.
	assumesScope bool
	results      map[*ssa.Function]*interp.Result
}

// judgeCalls judges the calling side of a method. It runs the code from each place where a scope starts whose
// context may arrive at a call: a function that calls NewScope, or a handler.
func (c *checker) judgeCalls(scoped map[string]interp.Mode, name string) Judgement {
	j := newJudgement(scoped[name])
	if !c.in.RepliesBorrow(name, scoped[name]) {
		return j
	}
	flow := c.in.FlowTo(name)
	isDeclared, isServed := c.declared[name] != interp.Unscoped, len(c.methods[name]) > 0
	if flow.Outside != nil && (isDeclared || !isServed) {
		j.Verdict, j.Reason = Unknown, fromOutside
		j.Path = []Step{c.step(flow.Outside.Pos(), "the context comes from a caller of "+flow.Outside.Name())}
	}
	check := &clientCheck{checker: c, config: c.in.ForClient(scoped, name), results: map[*ssa.Function]*interp.Result{}}
	for _, fn := range flow.Scopes {
		check.weighFrom(&j, fn)
	}
	// Only the callers can show what becomes of a reply after an interceptor has closed its scope.
	if flow.ScopedInRelay {
		for _, call := range flow.Entries {
			check.weighFrom(&j, call.Parent())
		}
	}
	for _, method := range check.handlersOn(flow, scoped) {
		c.weighAll(&j, check.serve(method))
	}
	if j.Verdict != NothingBorrowed {
		return j
	}
	if !isDeclared && !isServed {
		check.assumesScope = true
		clear(check.results)
		for _, call := range flow.Entries {
			if j.Verdict != Unknown { // a scope that nobody has written is not worth a longer search
				check.weighFrom(&j, call.Parent())
			}
		}
	}
	if j.Verdict == NothingBorrowed {
		j.Reason = needsScope
	}
	return j
}

// handlersOn returns the handlers whose context may have a scope and may arrive at the calls.
func (c *clientCheck) handlersOn(flow *program.ContextFlow, scoped map[string]interp.Mode) []*program.Method {
	var handlers []*program.Method
	for _, name := range slices.Sorted(maps.Keys(c.methods)) {
		for _, method := range served(c.methods[name]) {
			isOnRoute := flow.Lost || flow.Functions[method.Func] || flow.Functions[method.Handler] ||
				flow.FromServer && len(interceptors(method)) > 0
			if isOnRoute && (scoped[name] != interp.Unscoped || slices.ContainsFunc(interceptors(method), c.mayMakeScope)) {
				handlers = append(handlers, method)
			}
		}
	}
	return handlers
}

func (c *clientCheck) mayMakeScope(interceptor program.Interceptor) bool {
	return slices.ContainsFunc(c.program.TargetsOf(interceptor.Value).Functions, c.makesScope)
}

// serve runs a handler alone, and inside its server's interceptors.
func (c *clientCheck) serve(method *program.Method) []*interp.Result {
	alone := c.unlessSpent(method.Func, func() *interp.Result { return c.config.Serve(method, interp.Stack{}) })
	results := []*interp.Result{alone}
	if around := interceptors(method); len(around) > 0 && results[0].IsClean() {
		stack := interp.Stack{Interceptors: around, Guessed: method.Server.Guessed}
		results = append(results, aboutReplies(c.config.Serve(method, stack)))
	}
	return results
}

func (c *clientCheck) weighFrom(j *Judgement, fn *ssa.Function) {
	if j.Verdict != Keeps {
		results, _ := c.runFrom(fn, fn, 0)
		c.weighAll(j, results)
	}
}

// runFrom runs fn, which is start or one of its callers, and reports whether that run got as far as start.
//
// A function that is clean on unknown arguments, and returns nothing borrowed, is clean for every caller.
// Otherwise its callers decide, if they are all known.
func (c *clientCheck) runFrom(fn, start *ssa.Function, level int) (results []*interp.Result, reachesStart bool) {
	own := c.run(fn)
	if !own.Entered[start] {
		return nil, false
	}
	// An assumed scope is put as close to the call as it can be, so there only a result is a reason to go up.
	needsCallers := own.Returned != nil || !own.IsClean() && (!c.assumesScope || fn.Parent() != nil)
	if needsCallers && level < maxCallers && !own.IsSpent() {
		results, reachesStart = c.runCallers(fn, start, level+1)
		isUnsettled := func(r *interp.Result) bool { return !r.IsClean() && !r.HasFault() }
		if reachesStart && (!own.HasFault() || !slices.ContainsFunc(results, isUnsettled)) {
			return results, true
		}
	}
	if own.Returned != nil {
		returned := *own
		doubt := interp.Finding{Kind: interp.Unclear, Doubt: returnsLoan, Path: own.Returned, Scoped: true}
		returned.Findings = append(slices.Clip(own.Findings), doubt)
		own = &returned
	}
	return []*interp.Result{own}, true
}

// runCallers is runFrom for all of fn's callers. It fails if any is unknown, or was not followed to start.
func (c *clientCheck) runCallers(fn, start *ssa.Function, level int) (results []*interp.Result, ok bool) {
	callers, complete := c.program.Callers(fn)
	if !complete {
		return nil, false
	}
	for _, method := range c.program.Methods {
		if !slices.ContainsFunc(callers, method.IsHandler) {
			continue
		}
		served := c.serve(method)
		if method.Func == fn && !served[0].Entered[start] || c.assumesScope {
			return nil, false
		}
		results = append(results, served...)
	}
	for _, caller := range callers {
		if c.program.IsHandler(caller) || caller == fn {
			continue
		}
		more, reachesStart := c.runFrom(caller, start, level)
		if !reachesStart {
			return nil, false
		}
		results = append(results, more...)
	}
	return results, len(results) > 0
}

func (c *clientCheck) run(fn *ssa.Function) *interp.Result {
	if c.results[fn] != nil {
		return c.results[fn]
	}
	result := c.unlessSpent(fn, func() *interp.Result { return c.config.RunClient(fn, c.assumesScope) })
	if c.assumesScope && result.LentToReply {
		result.Assumptions = append(result.Assumptions, describe(fn)+" will call NewScope, and Close when it returns")
	}
	c.results[fn] = result
	return result
}

// describe names a function so that the user can find it.
func describe(fn *ssa.Function) string {
	if fn.Parent() == nil {
		return interp.ShortName(fn)
	}
	return "a function literal in " + describe(fn.Parent())
}

// A clientRun says where a run starts.
type clientRun struct {
	fn           *ssa.Function
	assumesScope bool
}

// unlessSpent returns what a run of fn finds about replies. A function that has had too many paths for one method
// most likely has for the next, and such runs are the slowest, so that result is used again.
func (c *clientCheck) unlessSpent(fn *ssa.Function, run func() *interp.Result) *interp.Result {
	key := clientRun{fn, c.assumesScope}
	if c.spent[key] != nil {
		return c.spent[key]
	}
	result := aboutReplies(run())
	if result.IsSpent() {
		unclear := *result
		unclear.Findings = slices.DeleteFunc(slices.Clone(result.Findings), func(f interp.Finding) bool { return f.Reply })
		c.spent[key] = &unclear
	}
	return result
}

// aboutReplies leaves out of a result what concerns other memory than a client's replies.
func aboutReplies(result *interp.Result) *interp.Result {
	result.Findings = slices.DeleteFunc(result.Findings, func(f interp.Finding) bool {
		return !f.Reply && f.Kind != interp.Unclear
	})
	result.Lent = result.LentToReply
	return result
}

func (c *checker) weighAll(j *Judgement, results []*interp.Result) {
	for _, result := range results {
		c.weigh(j, result)
	}
}
