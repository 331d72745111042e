package interp

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// modelOf returns what to run in place of fn's source, or nil.
func (m *machine) modelOf(st *state, c *call, fn *ssa.Function) behaviour {
	name := program.FullName(fn)
	for _, models := range []map[string]behaviour{rebufModels, clientModels, libraryModels} {
		if models[name] != nil {
			return models[name]
		}
	}
	if found := m.Contracts[name]; found != nil {
		return func(m *machine, st *state, c *call) []*state { return m.applyContract(st, c, found) }
	}
	if run := m.generatedMethod(fn); run != nil {
		return run
	}
	// Another module's reader may be reading a loan, which its contract says nothing about.
	receiver := fn.Signature.Recv()
	if receiver == nil || fn.Syntax() == nil && fn.Blocks != nil || m.Program.Distrusts(receiver.Type()) {
		return nil
	}
	found := m.Contracts.Standard(fn.Name(), fn.Signature)
	if found == nil {
		return nil
	}
	isObject := func(r ref) bool { return r.kind == objectRef && !r.is(wrapper) }
	isWrite := strings.HasPrefix(fn.Name(), "Write") && fn.Name() != "WriteTo"
	held := m.reach(st, c.args[0], nil)
	mayRead := !isWrite && fn.Name() != "ReadFrom" && slices.ContainsFunc(c.args[0].refs, isObject) && held.matters()
	// It may also have been given a scope or a handle in an interface, and end that.
	mayEnd := len(held.handles) > 0 || fn.Name() == "Close" && held.acts
	// Or it may hold a context with a scope, and make a call that borrows.
	mayCall := held.hasScope && m.relevant[fn]
	if fn.Blocks != nil && (mayRead || mayEnd || mayCall) {
		return nil
	}
	return func(m *machine, st *state, c *call) []*state {
		return m.callTrusted(st, c, fn.Object().(*types.Func), found)
	}
}

// callTrusted applies a standard method's contract. An outside receiver may pass the call on to the user's types.
func (m *machine) callTrusted(st *state, c *call, method *types.Func, found *contract.Contract) []*state {
	var own []types.Type
	if slices.ContainsFunc(c.args[0].refs, ref.isForeign) && m.matters(st, c) {
		own = m.wrappedBy(c.signature.Recv().Type(), method.Name())
	}
	return alternatives(m, st, with(own, nil), func(st *state, t types.Type) []*state {
		if t == nil {
			return m.applyContract(st, c, found)
		}
		defer m.guess(true)()
		return m.callMethod(st, c, t, m.unknown(t, outsideRef), method)
	})
}

func (m *machine) interfaceContract(method *types.Func) *contract.Contract {
	if found := m.Contracts[method.FullName()]; found != nil {
		return found
	}
	return m.Contracts.Standard(method.Name(), method.Signature())
}

// applyContract makes a call as its contract describes.
func (m *machine) applyContract(st *state, c *call, found *contract.Contract) []*state {
	c = c.with(c.args...)
	c.fills = found.Effect == contract.Fills
	args := tuple(c.args...)
	matters := m.matters(st, c)
	if matters && found.Effect != contract.Keeps {
		m.result.assume(found.String())
	}
	if found.Effect == contract.Keeps {
		m.keepArguments(st, c, found)
		return m.returns(st, m.unknown(resultType(c.signature), unseenRef))
	}
	return pin(st, args, func(st *state) []*state {
		ends := m.useArguments(st, c)
		if matters {
			ends = m.then(ends, func(st *state) []*state { return m.callHooks(st, c, found) })
		}
		return m.then(ends, func(st *state) []*state {
			return m.returns(st, m.contractResult(st, c.with(st.top().pinned.parts...), found))
		})
	})
}

func (m *machine) keepArguments(st *state, c *call, found *contract.Contract) {
	how := share{reason: "passed to " + found.Function + ", which keeps it: " + found.Reason}
	kept := c.args
	if c.signature.Recv() != nil {
		kept = c.args[1:]
		for _, r := range c.args[0].refs {
			how.place = program.PlaceOf(r.origin)
			if r.kind == objectRef && strings.Contains(found.Function, "sync") && len(st.heap[r.name].shares) == 0 {
				how.doubt = "what is put in a local " + c.signature.Recv().Type().String() + " is not followed"
			}
		}
	}
	m.escape(st, c.site, tuple(kept...), how)
}

// parameter returns the parameter that c's argument i is for, or nil for a receiver.
func (c *call) parameter(i int) *types.Var {
	i -= len(c.args) - c.signature.Params().Len()
	if i < 0 {
		return nil
	}
	return c.signature.Params().At(i)
}

func (m *machine) contractResult(st *state, c *call, found *contract.Contract) *value {
	result, effect := resultType(c.signature), found.Effect
	if effect == contract.Holds && m.reach(st, tuple(c.args...), nil).hasAny() {
		if found.File == "" {
			return m.wrap(st, c, tuple(c.args...)) // the tests show that the errors of the built-in ones hold nothing
		}
		return spread(result, m.newHolder(st, c, tuple(c.args...)).refs[0])
	}
	written := &value{}
	for i, arg := range c.args {
		p := c.parameter(i)
		isDestination := effect == contract.Appends && p == destination(c.signature)
		if p != nil && isBytes(p.Type()) && (effect == contract.Fills || isDestination) {
			written = join(written, arg)
		}
	}
	m.write(st, c.site, written)
	return build(result, func(t types.Type) *value {
		if isBytes(t) {
			return join(m.unknown(t, plainRef), written.mapRefs(notEmpty))
		}
		return m.unknown(t, unseenRef)
	})
}

// destination returns the parameter that a function appends to: the one named dst, or else its first byte slice.
func destination(signature *types.Signature) *types.Var {
	var found *types.Var
	for p := range signature.Params().Variables() {
		if isBytes(p.Type()) && (found == nil || p.Name() == "dst") {
			found = p
		}
	}
	return found
}

// newHolder returns a reference to something that holds all of v, in a way that is not known.
func (m *machine) newHolder(st *state, c *call, v *value) *value {
	return m.allocate(st, m.name(identity{site: c.site, role: wrapper}, nil), v.flat())
}

// wrap returns results that may hold v, but for their errors.
func (m *machine) wrap(st *state, c *call, v *value) *value {
	holder := m.newHolder(st, c, v)
	return build(resultType(c.signature), func(t types.Type) *value {
		if isScalar(t) || t == errorType {
			return m.unknown(t, unseenRef)
		}
		return holder
	})
}
