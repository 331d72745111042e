package interp

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// This file has received messages. A message's own struct is an ordinary object, and all that it borrows is one
// loan, whose parts are not told apart. Under WithScopes only the bytes in that loan expire. Under
// WithMessageScopes the structs and lists that lead to them do too.

// bookkeeping names the fields of generated structs that never hold borrowed memory.
var bookkeeping = []string{"state", "sizeCache", "unknownFields", "XXX_unrecognized", "XXX_raceDetectHookData"}

// borrows reports whether a field of type t is borrowed, or leads to something that is.
func (c *typeCache) borrows(t types.Type, whole bool) bool {
	if table, ok := t.Underlying().(*types.Map); ok {
		return c.borrows(table.Elem(), whole) // a map itself is ordinary memory
	}
	if whole {
		return anyLeaf(t, func(t types.Type) bool { return !isScalar(t) })
	}
	known, ok := c.hasBytes[t]
	if !ok {
		known = isBytes(t) || mayContain(t, isBytes, map[types.Type]bool{})
		c.hasBytes[t] = known
	}
	return known
}

// mayContain reports whether a value of type t may lead to a field or an element of a wanted type.
func mayContain(t types.Type, isWanted func(types.Type) bool, seen map[types.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	search := func(part types.Type) bool { return isWanted(part) || mayContain(part, isWanted, seen) }
	switch u := t.Underlying().(type) {
	case *types.Struct:
		for field := range u.Fields() {
			if !slices.Contains(bookkeeping, field.Name()) && search(field.Type()) {
				return true
			}
		}
	case *types.Tuple:
		parts, _ := partsOf(u)
		return slices.ContainsFunc(parts, search)
	case *types.Interface:
		cases, isOneof := oneofCases(t)
		return !isOneof || slices.ContainsFunc(cases, search)
	case *types.Signature:
		return true
	case interface{ Elem() types.Type }:
		return search(u.Elem())
	case *types.Basic:
		return u.Kind() == types.UnsafePointer
	}
	return false
}

// oneofCases returns the types that implement t, if it has an unexported method, as a oneof's interface does.
func oneofCases(t types.Type) ([]types.Type, bool) {
	methods := t.Underlying().(*types.Interface)
	for method := range methods.Methods() {
		if method.Exported() {
			continue
		}
		var cases []types.Type
		scope := method.Pkg().Scope()
		for _, name := range scope.Names() {
			declared, ok := scope.Lookup(name).(*types.TypeName)
			if ok && !types.IsInterface(declared.Type()) && types.Implements(types.NewPointer(declared.Type()), methods) {
				cases = append(cases, declared.Type())
			}
		}
		return cases, len(cases) > 0
	}
	return nil, false
}

// lentPart returns a value of type t that is read from the message part that r refers to.
func (m *machine) lentPart(t types.Type, r ref) *value {
	return build(t, func(t types.Type) *value {
		if r.bytes || !m.borrows(t, r.name.whole) {
			return m.unknown(t, plainRef)
		}
		return refer(ref{kind: lentRef, name: r.name, expiry: r.expiry, bytes: isBytes(t)})
	})
}

const replacedParts = "borrowed parts have been replaced, perhaps all of them"

// storeLent stores v in a part of a message. The parts are not told apart, so nothing is remembered there.
func (m *machine) storeLent(st *state, site ssa.Instruction, r ref, v *value) {
	if r.bytes {
		m.write(st, site, refer(r))
		return
	}
	m.touch(st, site, r)
	others := v.mapRefs(func(held ref) ref {
		if held.kind == lentRef && held.name == r.name {
			return ref{kind: plainRef}
		}
		return held
	})
	m.escape(st, site, others, share{doubt: "it is put inside another received message"})
	m.doubtStoreInMessage(st, site, r.name, v)
	store, ok := site.(*ssa.Store)
	replacesLoan := others == v && (!ok || m.borrows(store.Val.Type(), false))
	if replacesLoan && isInLoop(site) {
		m.replaced = with(m.replaced, r.name)
	} else if replacesLoan {
		m.doubtLoan(st, r.name, replacedParts)
	}
}

// doubtStoreInMessage is for a store of v below a received message's own struct. Once the program
// has put in a struct, a list or a map of its own, which may outlast the message, v may be going into that.
func (m *machine) doubtStoreInMessage(st *state, site ssa.Instruction, message *name, v *value) {
	l := st.loan(message)
	if l == nil {
		return
	}
	stored := types.Universe.Lookup("any").Type() // for a copy, or a store in a map
	if store, ok := site.(*ssa.Store); ok {
		stored = store.Val.Type()
	}
	fits := func(t types.Type) bool { return types.IsInterface(stored) || types.Identical(t, stored) }
	hasRoom := func(added types.Type) bool { return !isBytes(added) && mayContain(added, fits, map[types.Type]bool{}) }
	if slices.ContainsFunc(l.added, hasRoom) {
		m.escape(st, site, v, share{doubt: "it is put inside a received message, perhaps in a part that is not the message's own"})
	}
	isAdded := func(r ref) bool { return !r.isNil() && r.name != message }
	if slices.ContainsFunc(v.flat().refs, isAdded) && !slices.Contains(l.added, m.canon(stored)) {
		m.effects++
		l.added = with(l.added, m.canon(stored))
		st.setLoan(l)
	}
}

// A lending says who lends to a message that is received, or to what is built. The zero lending lends nothing.
type lending struct {
	holder, scope *name
	whole         bool
	reply         bool   // the message is one that a client receives
	unsure        bool   // the scope was not identified
	doubt         string // why it may lend nothing
}

// receive decodes into the message that target, an interface, points to.
func (m *machine) receive(st *state, site ssa.Instruction, target *value, from lending) {
	for _, r := range target.refs {
		fields, ok := messageFields(r)
		if !ok {
			if from.holder != nil && !r.isNil() {
				m.reportUnclear(m.event(site, "received", "the type of the message is not known"))
			}
			continue
		}
		content := m.unknown(fields, plainRef)
		var lent ref
		if from.holder != nil && m.hasBorrowedField(fields, from.whole) {
			n := m.loanName(identity{site: site, role: messageLoan}, from, func(n *name) { n.whole, n.reply = from.whole, from.reply })
			m.result.LentToReply = m.result.LentToReply || from.reply
			lent = m.lend(st, n, from.holder, from.scope)
			content = m.messageContent(fields, lent)
			if from.doubt != "" {
				m.doubtLoan(st, n, from.doubt)
			}
		}
		r.dynamic = nil
		_, single := target.only()
		address := refer(r)
		if !single {
			content = join(content, m.load(st, site, address, fields))
		}
		m.store(st, site, address, content)
		if o, exists := st.heap[r.name]; exists && r.path == "" {
			o.loan, o.received = lent.name, true
			st.heap[r.name] = o
		}
	}
}

func messageFields(r ref) (*types.Struct, bool) {
	if r.dynamic == nil {
		return nil, false
	}
	fields, ok := program.Deref(r.dynamic).Underlying().(*types.Struct)
	return fields, ok
}

func (c *typeCache) hasBorrowedField(fields *types.Struct, whole bool) bool {
	for field := range fields.Fields() {
		if !slices.Contains(bookkeeping, field.Name()) && c.borrows(field.Type(), whole) {
			return true
		}
	}
	return false
}

// messageContent returns the fields of a received message. Its own struct is ordinary memory.
func (m *machine) messageContent(fields *types.Struct, lent ref) *value {
	content := &value{}
	for field := range fields.Fields() {
		part := m.unknown(field.Type(), plainRef)
		if !slices.Contains(bookkeeping, field.Name()) {
			part = m.lentPart(field.Type(), lent)
		}
		content.parts = append(content.parts, part)
	}
	return content
}

// generatedMethod returns the behaviour of a message's method that is not to be read from its source, or nil.
func (m *machine) generatedMethod(fn *ssa.Function) behaviour {
	receiver := fn.Signature.Recv()
	if receiver == nil || !program.IsMessage(receiver.Type()) || m.Program.Written(fn) {
		return nil
	}
	switch {
	case fn.Name() == "Reset":
		return resetMessage
	case fn.Name() == "ProtoReflect":
		return func(m *machine, st *state, c *call) []*state { return m.returns(st, m.wrap(st, c, c.args[0])) }
	case program.IsGetter(fn) && (fn.Blocks == nil || isOpaque(receiver.Type())):
		return func(m *machine, st *state, c *call) []*state { return getField(m, st, c, fn.Name()) }
	}
	return nil
}

func isOpaque(message types.Type) bool {
	fields, ok := program.Deref(message).Underlying().(*types.Struct)
	return ok && slices.ContainsFunc(slices.Collect(fields.Fields()), func(field *types.Var) bool {
		return field.Name() == "XXX_presence"
	})
}

func resetMessage(m *machine, st *state, c *call) []*state {
	m.store(st, c.site, c.args[0], m.zero(program.Deref(c.signature.Recv().Type())))
	return m.returns(st)
}

// getField is a getter. If no field has just its name and type, the result may be any part of the message.
func getField(m *machine, st *state, c *call, getter string) []*state {
	message, result := program.Deref(c.signature.Recv().Type()), resultType(c.signature)
	fields := message.Underlying().(*types.Struct)
	for i := range fields.NumFields() {
		name := fields.Field(i).Name()
		if "Get"+strings.TrimPrefix(name, "xxx_hidden_") == getter && types.Identical(fields.Field(i).Type(), result) {
			return m.returns(st, m.load(st, c.site, inside(c.args[0], fieldStep(i)), result))
		}
	}
	found := m.unknown(result, unseenRef)
	for _, r := range m.reach(st, c.args[0], nil).lent {
		r.bytes = false
		if r.isBuilt() {
			found = join(found, m.wrap(st, c, c.args[0]))
		} else {
			found = join(found, m.lentPart(result, r))
		}
	}
	m.read(st, c.site, c.args[0])
	return m.returns(st, found)
}
