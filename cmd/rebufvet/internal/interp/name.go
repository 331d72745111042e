package interp

import (
	"go/types"

	"golang.org/x/tools/go/ssa"
)

// A run cannot have a new name for each object that a loop makes, or it would never end. So a thing is named after
// the instruction that makes it and the calls that lead there. This file has those names.

// A stack is a chain of calls. Equal chains are one pointer. The nil stack is that of the entry.
type stack struct {
	site   ssa.Instruction
	caller *stack
}

func (m *machine) push(site ssa.Instruction) *stack {
	return intern(m.stacks, stack{site, m.stack})
}

func (s *stack) within(outer *stack) bool {
	for s != nil && s != outer {
		s = s.caller
	}
	return s == outer
}

func intern[T comparable](table map[T]*T, item T) *T {
	if table[item] == nil {
		table[item] = &item
	}
	return table[item]
}

// An event is something that happens at one point of the run.
type event struct {
	site  ssa.Instruction
	stack *stack
	what  string
	// doubt says why it may not happen, or may be harmless. It is empty if the event is certain.
	doubt string
}

const guessedCall = "the call that leads here was guessed from its type"

func (m *machine) event(site ssa.Instruction, what, doubt string) *event {
	if doubt == "" && m.guesses > 0 {
		doubt = guessedCall
	}
	return intern(m.events, event{site, m.stack, what, doubt})
}

// doubted returns e with a doubt, unless it has one already.
func (m *machine) doubted(e *event, doubt string) *event {
	if e.doubt != "" {
		return e
	}
	return intern(m.events, event{e.site, e.stack, e.what, doubt})
}

// A role says what kind of thing has a name.
type role uint8

const (
	variable role = iota // also an array, a map or a channel
	box                  // a struct in an interface
	closure
	wrapper // the result of a contract, which holds its content in some unknown way
	model   // a function that the analysis implements
	goroutine
	spareRoom // what is past the ends of the lists that are no objects

	messageLoan // what a received message borrows
	allocLoan
	bufferLoan
	adoptedLoan // what a Loan from another goroutine keeps
	bufferHandle
	loanHandle

	unaryScope // a scoped handler's
	streamScope
	idleScope // an unscoped handler's
	ownScope  // from NewScope
	lendingStream
	plainStream
)

// An identity is all that tells one name from another.
type identity struct {
	site  ssa.Instruction
	stack *stack
	role  role
	of    types.Type // the type of what it makes, where one site makes several
	index int        // among the names of one site
	scope *name      // that a stream or a scope is in, or that holds a loan
}

// A name stands for the latest thing that a site has made. Its older name stands for all
// the earlier ones together, so only a store to the latest can replace what was there.
type name struct {
	identity
	number uint64 // in order of creation
	older  *name  // nil in an older name

	typ    types.Type    // of an object's content
	fn     *ssa.Function // of a closure
	run    behaviour     // of a model or a goroutine
	whole  bool          // a loan or a stream lends whole messages
	reply  bool          // a loan is to a message that a client has received
	built  bool          // an object is in a scope's memory, and this is its loan's name too
	unsure bool          // a loan is from a scope that was not identified, and is taken to be the handler's
	acts   bool          // a served stream's handler uses rebuf, so whoever is given the stream is followed
	cancel string        // the cancellation of a scope's context
	doubt  string        // why a scope or a stream may not lend as it seems to
}

// A behaviour runs a call, and returns the states that it can end in.
type behaviour func(m *machine, st *state, c *call) []*state

func (n *name) isOld() bool { return n.older == nil }

// name returns the name of what site makes on the current stack. The first time, it calls describe.
func (m *machine) name(id identity, describe func(*name)) *name {
	id.stack = m.stack
	if known := m.names[id]; known != nil {
		return known
	}
	latest := &name{identity: id, number: uint64(2*len(m.names) + 1)}
	if describe != nil {
		describe(latest)
	}
	older := *latest
	older.number++
	latest.older = &older
	m.names[id] = latest
	return latest
}

// in reports whether the scope n is outer or is nested in it.
func (n *name) in(outer *name) bool {
	for n != nil && n != outer {
		n = n.scope
	}
	return n != nil
}

// outermost returns the scope that n is nested in and that is in no other.
func (n *name) outermost() *name {
	for n.scope != nil {
		n = n.scope
	}
	return n
}
