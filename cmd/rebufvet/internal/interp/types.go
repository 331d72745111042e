package interp

import (
	"go/constant"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// typeCache holds what has been worked out about types.
type typeCache struct {
	canonical typeutil.Map
	zeros     map[types.Type]*value
	unknowns  map[unknownKey]*value
	hasBytes  map[types.Type]bool
}

type unknownKey struct {
	typ  types.Type
	kind kind
}

var errorType = types.Universe.Lookup("error").Type()

// canon returns one pointer for all identical types, so that refs can be compared.
func (c *typeCache) canon(t types.Type) types.Type {
	if known, ok := c.canonical.At(t).(types.Type); ok {
		return known
	}
	c.canonical.Set(t, t)
	return t
}

func isLoan(t types.Type) bool { return program.IsNamed(t, program.RebufPath, "Loan") }

func isHandle(t types.Type) bool { return isLoan(t) || program.IsNamed(t, program.RebufPath, "Buffer") }

func isContext(t types.Type) bool { return program.IsNamed(t, "context", "Context") }

func isBytes(t types.Type) bool {
	slice, ok := t.Underlying().(*types.Slice)
	return ok && types.Identical(slice.Elem().Underlying(), types.Typ[types.Byte])
}

func isBasic(t types.Type, info types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&info != 0
}

// isScalar reports whether t is a number, a truth or a string.
func isScalar(t types.Type) bool { return isBasic(t, types.IsConstType) }

// partsOf returns the types of the parts of a struct, a tuple or an array.
func partsOf(t types.Type) (parts []types.Type, isAggregate bool) {
	switch u := t.Underlying().(type) {
	case *types.Struct:
		if isHandle(t) {
			return nil, false
		}
		for field := range u.Fields() {
			parts = append(parts, field.Type())
		}
	case *types.Tuple:
		for v := range u.Variables() {
			parts = append(parts, v.Type())
		}
	case *types.Array:
		parts = append(parts, u.Elem())
	default:
		return nil, false
	}
	return parts, true
}

// build returns a value of type t, with each part that has no parts of its own from leaf.
func build(t types.Type, leaf func(types.Type) *value) *value {
	parts, isAggregate := partsOf(t)
	if !isAggregate {
		return leaf(t)
	}
	v := &value{}
	for _, part := range parts {
		v.parts = append(v.parts, build(part, leaf))
	}
	return v
}

func anyLeaf(t types.Type, test func(types.Type) bool) bool {
	parts, isAggregate := partsOf(t)
	if !isAggregate {
		return test(t)
	}
	return slices.ContainsFunc(parts, func(part types.Type) bool { return anyLeaf(part, test) })
}

// holdsRefs reports whether a t can refer to anything. A string can, by way of unsafe.
func holdsRefs(t types.Type) bool {
	return anyLeaf(t, func(t types.Type) bool { return !isBasic(t, types.IsNumeric|types.IsBoolean) })
}

// mayLeadToLoan reports whether a t can lead to borrowed memory that code could then use.
func mayLeadToLoan(t types.Type) bool {
	return anyLeaf(t, func(t types.Type) bool {
		if channel, ok := t.Underlying().(*types.Chan); ok {
			t = channel.Elem()
			return !types.Identical(t, errorType) && holdsRefs(t)
		}
		named, ok := types.Unalias(program.Deref(t)).(*types.Named)
		isSync := ok && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == "sync"
		return !isScalar(t) && !isSync && !isContext(t) && !types.Identical(t, errorType)
	})
}

// mayAlias reports whether a result of type t is likely to point into an argument.
func mayAlias(t types.Type) bool {
	return !isBasic(t, types.IsNumeric|types.IsBoolean) && t != errorType
}

func (c *typeCache) zero(t types.Type) *value {
	if c.zeros[t] == nil {
		c.zeros[t] = build(t, zeroLeaf)
	}
	return c.zeros[t]
}

func zeroLeaf(t types.Type) *value {
	switch {
	case isBasic(t, types.IsBoolean):
		return no
	case isBasic(t, types.IsString):
		return text("")
	case isBasic(t, types.IsInteger):
		return &value{known: constant.MakeInt64(0)}
	case isScalar(t):
		return scalar
	}
	return nilValue
}

// unknown returns any value of type t whose memory is of one kind.
func (c *typeCache) unknown(t types.Type, memory kind) *value {
	key := unknownKey{t, memory}
	if c.unknowns[key] == nil {
		c.unknowns[key] = spread(t, ref{kind: memory})
	}
	return c.unknowns[key]
}

// spread returns a value of type t that refers to r wherever it can refer.
func spread(t types.Type, r ref) *value {
	return build(t, func(t types.Type) *value {
		if isScalar(t) {
			return scalar
		}
		return refer(r)
	})
}

// elementType returns the type of the elements of a slice, a channel, an array, or a pointer to an array.
func elementType(t types.Type) types.Type {
	if container, ok := program.Deref(t).Underlying().(interface{ Elem() types.Type }); ok {
		return container.Elem()
	}
	return types.Typ[types.Byte] // of a string
}

// contentType returns the type of the object that holds a slice's, a channel's or a map's elements.
func contentType(t types.Type) types.Type {
	if table, ok := t.Underlying().(*types.Map); ok {
		return types.NewArray(entryType(table), 1)
	}
	return types.NewArray(elementType(t), 1)
}

func entryType(table *types.Map) *types.Tuple {
	return types.NewTuple(types.NewParam(0, nil, "", table.Key()), types.NewParam(0, nil, "", table.Elem()))
}

// resultType returns the type of a call's value, which is a tuple unless there is one result.
func resultType(signature *types.Signature) types.Type {
	if signature.Results().Len() == 1 {
		return signature.Results().At(0).Type()
	}
	return signature.Results()
}
