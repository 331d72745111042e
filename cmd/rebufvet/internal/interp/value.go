package interp

import (
	"go/constant"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// This file has the values that the interpreter computes with. In place of one pointer, a value holds every
// thing that the pointer may refer to. Numbers and strings are known only while they are constants.

// kind says what sort of thing a ref refers to.
type kind uint8

const (
	nilRef     kind = iota
	plainRef        // private memory that leads to no loan
	outsideRef      // memory that outlives the call
	unseenRef       // memory from code that was not followed, which may be either
	objectRef
	lentRef
	functionRef
	handleRef // a Buffer or a Loan
	scopeRef
	streamRef
	contextRef // its name is its scope, and its path is its cancellation
	doneRef    // the Done channel of such a context
)

// A ref is one thing that a value may refer to.
type ref struct {
	kind kind
	name *name
	path string // to a part of an object, as made by fieldStep and elementStep
	// dynamic is the value's type, if it is in an interface and that is known.
	dynamic types.Type
	// origin is a function, or the variable through which outside memory was first seen.
	origin ssa.Value
	// expiry is what ended a loan or a handle, or nil while it is valid.
	expiry *event

	bytes     bool // a loan's bytes, as against a struct or a list that leads to them
	empty     bool // a slice of length 0
	full      bool // a list with no room to append in
	shortened bool // a list with no name that may have been cut short, so that an append replaces elements
	present   bool // not nil, for the kinds that may be
	listed    bool // a handle in a container, where it cannot be told from its neighbours
}

// elementStep is the path from an array to its elements, which are one part.
const elementStep = "\x00"

// fieldStep returns the path from a struct to its field i. A path is a string with one rune for each step.
func fieldStep(i int) string { return string(rune(i + 1)) }

func partIndex(step rune) int { return max(0, int(step)-1) }

func (r ref) isNil() bool { return r.kind == nilRef && r.dynamic == nil }

// isUntracked reports whether r is to memory that has no name, and so leads to no loan that the run knows of.
func (r ref) isUntracked() bool { return r.kind == nilRef || r.kind == plainRef || r.isForeign() }

// leadsToScope reports whether r is a scope, or something through which one can be found.
func (r ref) leadsToScope() bool {
	return r.kind == scopeRef || r.kind == streamRef || r.kind == contextRef
}

// isForeign reports whether r is to memory that the run did not make.
func (r ref) isForeign() bool { return r.kind == outsideRef || r.kind == unseenRef }

func (r ref) is(role role) bool { return r.name != nil && r.name.role == role && r.kind != contextRef }

func (r ref) mayBeNil() bool {
	return r.dynamic == nil && !r.present && (r.isUntracked() || r.kind == lentRef || r.is(wrapper))
}

// A value is never changed once made. The nil *value is that of code that cannot run.
type value struct {
	refs  []ref
	parts []*value       // of a struct, a tuple or an array
	known constant.Value // if it is a constant

	// These spare most walks of a large struct. They are worked out when first needed.
	names      []*name
	hasNames   bool
	summary    keyMaker
	hasSummary bool
}

var (
	scalar   = &value{} // any number, truth or string
	nilValue = refer(ref{kind: nilRef})
	yes      = &value{known: constant.MakeBool(true)}
	no       = &value{known: constant.MakeBool(false)}
	private  = refer(ref{kind: plainRef, present: true}) // such as new bytes, or an error that is not nil
)

// refer returns a value that may be any one of refs.
func refer(refs ...ref) *value { return &value{refs: refs} }

func tuple(parts ...*value) *value { return &value{parts: parts} }

func truth(b bool) *value {
	if b {
		return yes
	}
	return no
}

func text(s string) *value { return &value{known: constant.MakeString(s)} }

func (v *value) text() (string, bool) {
	if v.known == nil || v.known.Kind() != constant.String {
		return "", false
	}
	return constant.StringVal(v.known), true
}

func (v *value) is(want *value) bool { return sameConstant(v.known, want.known) }

func sameConstant(a, b constant.Value) bool {
	return a != nil && b != nil && a.Kind() == b.Kind() && constant.Compare(a, token.EQL, b)
}

func (v *value) isNil() bool {
	return len(v.refs) > 0 && !slices.ContainsFunc(v.refs, func(r ref) bool { return !r.isNil() })
}

func (v *value) mayBeNil() bool { return len(v.refs) == 0 || slices.ContainsFunc(v.refs, ref.mayBeNil) }

// only returns what v refers to when it is not nil, if that is one thing.
func (v *value) only() (ref, bool) {
	refs := slices.DeleteFunc(slices.Clone(v.refs), func(r ref) bool { return r.kind == nilRef })
	if len(refs) != 1 {
		return ref{}, false
	}
	return refs[0], true
}

// join returns a value that may be a or b. It is a itself if b adds nothing.
func join(a, b *value) *value {
	if a == nil {
		return b
	}
	if b == nil || a == b {
		return a
	}
	joined := value{refs: union(a.refs, b.refs), parts: a.parts}
	if sameConstant(a.known, b.known) {
		joined.known = a.known
	}
	changed := len(joined.refs) > len(a.refs) || (joined.known == nil) != (a.known == nil)
	for i, part := range b.parts {
		if i >= len(a.parts) {
			joined.parts, changed = append(slices.Clip(joined.parts), part), true
		} else if both := join(a.parts[i], part); both != a.parts[i] {
			joined.parts, changed = replace(joined.parts, i, both), true
		}
	}
	if !changed {
		return a
	}
	return &joined
}

// mapRefs returns v with change applied to each of its refs, or v itself if that changes nothing.
func (v *value) mapRefs(change func(ref) ref) *value {
	if v == nil || len(v.refs)+len(v.parts) == 0 {
		return v
	}
	refs, parts := mapped(v.refs, change), v.parts
	changed := !slices.Equal(refs, v.refs)
	for i, part := range v.parts {
		if next := part.mapRefs(change); next != part {
			parts, changed = replace(parts, i, next), true
		}
	}
	if !changed {
		return v
	}
	return &value{refs: refs, parts: parts, known: v.known}
}

func (v *value) eachRef(visit func(ref)) {
	if v == nil {
		return
	}
	for _, r := range v.refs {
		visit(r)
	}
	for _, part := range v.parts {
		part.eachRef(visit)
	}
}

// namesIn returns the names that v and its parts refer to.
func (v *value) namesIn() []*name {
	if v == nil || len(v.refs)+len(v.parts) == 0 {
		return nil
	}
	if len(v.parts) == 0 {
		var names []*name
		for _, r := range v.refs {
			if r.name != nil {
				names = append(names, r.name)
			}
		}
		return names
	}
	if !v.hasNames {
		for _, part := range v.parts {
			v.names = union(v.names, part.namesIn())
		}
		v.names, v.hasNames = union(v.names, refer(v.refs...).namesIn()), true
	}
	return v.names
}

// flat returns a value with all the refs of v and its parts.
func (v *value) flat() *value {
	var refs []ref
	v.eachRef(func(r ref) { refs = with(refs, r) })
	return refer(refs...)
}

// part returns part i. Memory that unsafe has given another type may lack it; that yields all there is.
func (v *value) part(i int) *value {
	if i >= len(v.parts) {
		return v.flat()
	}
	return v.parts[i]
}

// at returns the part of v at the end of a path.
func (v *value) at(path string) *value {
	for _, step := range path {
		v = v.part(partIndex(step))
	}
	return v
}

// withPart returns v with the part at path replaced.
func (v *value) withPart(path []rune, part *value) *value {
	if len(path) == 0 {
		return part
	}
	i := partIndex(path[0])
	if i >= len(v.parts) {
		return join(v, part.flat())
	}
	return &value{refs: v.refs, parts: replace(v.parts, i, v.parts[i].withPart(path[1:], part))}
}

// forgetConstants returns v as code that was not followed may have left it.
func (v *value) forgetConstants() *value {
	forgotten := &value{refs: v.refs}
	if v.isNil() {
		forgotten.refs = with(v.refs, ref{kind: unseenRef})
	}
	for _, part := range v.parts {
		forgotten.parts = append(forgotten.parts, part.forgetConstants())
	}
	return join(v, forgotten)
}
