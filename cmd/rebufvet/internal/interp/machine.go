package interp

import (
	"cmp"
	"fmt"
	"go/token"
	"go/types"
	"maps"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// A Mode says what a method lends.
type Mode int

// The modes, each lending more than the one before.
const (
	Unscoped Mode = iota
	Payloads      // WithScopes
	Messages      // WithMessageScopes
)

// An Interpreter runs the handlers and functions of one program. It is for one goroutine at a time.
type Interpreter struct {
	Program     *program.Program
	Contracts   contract.Set
	ClientCalls []program.ClientCall

	typeCache
	entered        map[*ssa.Function]bool // by any run
	layouts        map[*ssa.Function]*layout
	hooks          map[hookKey][]*ssa.Function
	rebufFunctions []*ssa.Function                 // those that have a model
	usesRebuf      relevance                       // their callers
	clientStats    []ssa.Value                     // the stats handlers of the program's connections
	interceptors   map[ssa.Value][]*ssa.Function   // those that each connection is known to have
	flows          map[string]*program.ContextFlow // by method
	wrapped        map[wrappedKey][]types.Type
	returnsLoan    map[*ssa.Function]bool // of the recursive functions
	tooLong        map[*ssa.Function]bool // functions that lead to no loan, and were not worth following
}

// New returns an Interpreter for p.
func New(p *program.Program, contracts contract.Set) *Interpreter {
	in := &Interpreter{
		Program:     p,
		returnsLoan: map[*ssa.Function]bool{},
		Contracts:   contracts,
		entered:     map[*ssa.Function]bool{},
		typeCache: typeCache{
			zeros:    map[types.Type]*value{},
			unknowns: map[unknownKey]*value{},
			hasBytes: map[types.Type]bool{},
		},
		layouts:        map[*ssa.Function]*layout{},
		ClientCalls:    p.ClientCalls(),
		tooLong:        map[*ssa.Function]bool{},
		hooks:          map[hookKey][]*ssa.Function{},
		rebufFunctions: modelledByRebuf(p),
		clientStats:    p.ClientStatsHandlers(),
		interceptors:   map[ssa.Value][]*ssa.Function{},
		flows:          map[string]*program.ContextFlow{},
		wrapped:        map[wrappedKey][]types.Type{},
	}
	in.usesRebuf = in.callersOf(in.rebufFunctions)
	return in
}

// A Config is an Interpreter with a choice of scoped methods.
type Config struct {
	*Interpreter
	scoped     map[string]Mode
	lendsWhole bool // some method does
	// relevance has the functions that use rebuf or lead to a scoped call.
	relevance
	// plainCalls has the calls of Invoke and NewStream whose replies are known to borrow nothing.
	plainCalls map[ssa.Instruction]bool

	// client and flow are set if the Config is for judging the calls of one method.
	client string
	flow   *program.ContextFlow
}

// WithScoped returns the Config in which these methods are scoped.
func (in *Interpreter) WithScoped(scoped map[string]Mode) *Config {
	c := &Config{Interpreter: in, scoped: maps.Clone(scoped)}
	c.prepare()
	return c
}

func (c *Config) prepare() {
	for _, mode := range c.scoped {
		c.lendsWhole = c.lendsWhole || mode == Messages
	}
	c.findRelevant()
}

// stepBudget is about how many basic blocks one run may take. It is a count,
// so that results do not depend on the machine.
const stepBudget = 40_000

// A care says how exact a run is. One that is less so is quicker, and can only find more.
type care uint8

const (
	thorough care = iota
	careful       // calls that lead to no loan are not followed
	quick         // nor are many states kept apart
)

// withEnoughCare makes a quick run. If that finds anything, the most careful run that can finish decides.
func withEnoughCare(run func(care) *Result) *Result {
	first := run(quick)
	if len(first.Findings) == 0 {
		return first
	}
	if first.IsSpent() {
		return first.doubted()
	}
	for _, care := range []care{thorough, careful} {
		result := run(care)
		if !result.IsSpent() || result.HasFault() {
			return result
		}
	}
	return first.doubted()
}

// A machine is one run.
type machine struct {
	*Config
	result   *Result
	entry    *ssa.Function // where the user's code starts
	served   *name         // the scope of the call that is being served, if one is
	assumed  *name         // the scope that a client run takes the entry to have opened, if any
	stats    []ssa.Value   // its server's stats handlers
	fallback token.Pos     // for a report, if there is no entry
	steps    int           // left of the budget
	spentAt  *event        // the call that was running when the budget ran out

	stack   *stack
	active  []activation
	thread  *thread
	guesses int // how many of the active calls were guessed
	idle    int // how many of them lead to no loan
	// dispatches is how many of them were one of several that an interface may call.
	dispatches int

	care care
	cut  map[*ssa.Function]bool // the functions that have had a recursive call cut short
	// isOutdated means that one of them has proved to return a loan, so the run has to start again.
	isOutdated     bool
	hooksRunning   []string // the interfaces whose implementations a contract is calling
	isIntercepting bool     // one of the user's client interceptors is running
	summaries      map[*ssa.Function][]*summary
	// These count the uses of loans so far, and the exposures, goroutines and findings.
	touches, effects int

	// unwinding has the states in which a call has panicked, until its caller takes them.
	unwinding []*state
	// gathered has the goroutines that are started in one loop and waited for in another.
	gathered []*name
	// replaced has the loans whose parts a loop replaces. That goes for the path on which it takes no turn, too.
	replaced []*name

	// ownScopes has the scopes that NewScope has made, on any path.
	ownScopes []*name

	names    map[identity]*name
	stacks   map[stack]*stack
	events   map[event]*event
	launches map[*name]launch
	reported map[findingKey]bool
}

func (c *Config) newMachine(entry *ssa.Function) (*machine, *state) {
	m := &machine{
		Config: c, result: &Result{Entered: map[*ssa.Function]bool{}}, entry: entry, steps: stepBudget,
		names: map[identity]*name{}, stacks: map[stack]*stack{}, events: map[event]*event{},
		cut:       map[*ssa.Function]bool{},
		summaries: map[*ssa.Function][]*summary{},
		launches:  map[*name]launch{}, reported: map[findingKey]bool{},
	}
	st := &state{heap: map[*name]object{}}
	st.pushFrame(nil)
	return m, st
}

// TooManyPaths is the doubt of a run that has spent its budget.
const TooManyPaths = "there are too many paths to follow"

// run returns the result of an entry. A defect in the analysis costs that one result, not the report.
func (m *machine) run(st *state, entry func(*state)) (result *Result) {
	defer func() {
		defect := recover()
		m.stack, m.guesses = nil, 0
		switch {
		case defect != nil:
			m.reportUnclear(m.event(nil, "starts here", fmt.Sprint("rebufvet failed, which is a bug to report: ", defect)))
		case m.steps < 0:
			m.reportUnclear(cmp.Or(m.spentAt, m.event(nil, "starts here", TooManyPaths)))
		}
		result = m.result
	}()
	for again := true; again && m.steps >= 0; again = m.isOutdated {
		m.isOutdated, m.result.Findings = false, nil
		clear(m.reported)
		clear(m.summaries)
		entry(st.clone())
	}
	return m.result
}

// Roots returns the user's functions that use rebuf, directly or not.
func (c *Config) Roots() []*ssa.Function {
	var roots []*ssa.Function
	for _, fn := range c.Program.Functions {
		if c.UsesRebuf(fn) && c.Program.Written(fn) {
			roots = append(roots, fn)
		}
	}
	return roots
}

// NeedsOwnRun reports whether a root has yet to be checked. A closure, or a function that is
// given a context, means what its callers make it mean, and is not run again without them.
func (c *Config) NeedsOwnRun(fn *ssa.Function) bool {
	return !c.entered[fn] || fn.Parent() == nil && !passesScope(fn.Signature)
}

// RunFunction runs a function on arguments from outside.
func (c *Config) RunFunction(fn *ssa.Function) *Result {
	m, st := c.newMachine(fn)
	return m.run(st, func(st *state) { m.runFunction(st, fn) })
}

// enterFromOutside calls fn with arguments that the run knows nothing about.
func (m *machine) enterFromOutside(st *state, fn *ssa.Function) []*state {
	var args, captured []*value
	for i, parameter := range fn.Params {
		args = append(args, m.adopt(st, nil, i, m.unknown(parameter.Type(), outsideRef), parameter.Type()))
	}
	for _, variable := range fn.FreeVars {
		captured = append(captured, m.unknown(variable.Type(), unseenRef))
	}
	return m.enter(st, &call{signature: fn.Signature, args: args}, fn, captured)
}

func (m *machine) runFunction(st *state, fn *ssa.Function) {
	for _, end := range m.enterFromOutside(st, fn) {
		// Its callers, which are run too, show whether other results are used.
		parts := append([]*value{end.result}, end.result.parts...)
		for _, part := range parts {
			for _, r := range part.refs {
				if (r.bytes || r.isBuilt()) && r.expiry != nil && len(m.Program.CallsOf(fn)) == 0 {
					m.reportLateUse(r.name, r.expiry, m.atExit(end, "returned", ""))
				}
			}
		}
	}
}
