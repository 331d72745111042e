package interp

import (
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

const countedRelease = "an atomic flag or count decides whether this is released"

// releaseDoubt returns a doubt if a release at site, or a call on the way to it, happens only
// when an atomic update says so. The analysis takes both branches of such a test every time.
func (m *machine) releaseDoubt(site ssa.Instruction) string {
	for s := (&stack{site, m.stack}); s != nil; s = s.caller {
		if s.site != nil && followsAtomicTest(s.site.Block()) {
			return countedRelease
		}
	}
	return ""
}

func followsAtomicTest(block *ssa.BasicBlock) bool {
	for ; block != nil; block = block.Idom() {
		if len(block.Preds) != 1 {
			continue
		}
		before := block.Preds[0].Instrs
		if test, ok := before[len(before)-1].(*ssa.If); ok && isAtomicUpdate(test.Cond) {
			return true
		}
	}
	return false
}

func isAtomicUpdate(v ssa.Value) bool {
	switch v := v.(type) {
	case *ssa.BinOp:
		return isAtomicUpdate(v.X) || isAtomicUpdate(v.Y)
	case *ssa.UnOp:
		return isAtomicUpdate(v.X)
	case *ssa.Call:
		name := program.CalleeName(&v.Call)
		isUpdate := func(verb string) bool { return strings.Contains(name, verb) }
		return strings.Contains(name, "sync/atomic.") && slices.ContainsFunc([]string{"Add", "Swap"}, isUpdate)
	}
	return false
}
