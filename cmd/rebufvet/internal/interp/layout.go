package interp

import (
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A layout is what is worked out once about a function's blocks.
type layout struct {
	// order has each block after those that lead to it, loops aside.
	order []*ssa.BasicBlock
	// live has, for each block by index, the registers that may be used once its phis are set.
	live []map[ssa.Value]bool
	// recovery is where it goes on after a recovered panic, if it recovers.
	recovery *ssa.BasicBlock
	panics   bool // it calls panic
}

func (in *Interpreter) layoutOf(fn *ssa.Function) *layout {
	if in.layouts[fn] != nil {
		return in.layouts[fn]
	}
	l := &layout{live: make([]map[ssa.Value]bool, len(fn.Blocks))}
	if recovers(fn) {
		l.recovery = fn.Recover
		l.visit(fn.Recover)
	}
	l.visit(fn.Blocks[0])
	slices.Reverse(l.order)
	for _, block := range l.order {
		for _, instr := range block.Instrs {
			if _, isPanic := instr.(*ssa.Panic); isPanic && instr.Pos().IsValid() {
				l.panics = true
			}
			for i, operand := range instr.Operands(nil) {
				user := block
				if _, isPhi := instr.(*ssa.Phi); isPhi {
					user = block.Preds[i]
				}
				l.markLive(*operand, user)
				if block == l.recovery {
					// Any block may lead to it.
					for _, other := range l.order {
						l.markLive(*operand, other)
					}
				}
			}
		}
	}
	in.layouts[fn] = l
	return l
}

func (l *layout) visit(block *ssa.BasicBlock) {
	if l.live[block.Index] != nil {
		return
	}
	l.live[block.Index] = map[ssa.Value]bool{}
	// A loop's body is its header's first successor, and should come before what follows the loop.
	for _, next := range slices.Backward(block.Succs) {
		l.visit(next)
	}
	l.order = append(l.order, block)
}

// markLive marks a register from a block that uses it back to its definition.
func (l *layout) markLive(v ssa.Value, block *ssa.BasicBlock) {
	live := l.live[block.Index]
	if v == nil || v.Parent() == nil || live == nil || live[v] {
		return
	}
	definition, isInstruction := v.(ssa.Instruction)
	if isInstruction && definition.Block() == l.recovery {
		return
	}
	if isInstruction && definition.Block() == block {
		_, isPhi := v.(*ssa.Phi)
		live[v] = isPhi
		return
	}
	live[v] = true
	for _, previous := range block.Preds {
		l.markLive(v, previous)
	}
}

// isInLoop reports whether an instruction can run twice in one call of its function.
func isInLoop(instr ssa.Instruction) bool {
	if instr == nil {
		return false
	}
	reached := slices.Clone(instr.Block().Succs)
	for i := 0; i < len(reached); i++ {
		reached = union(reached, reached[i].Succs)
	}
	return slices.Contains(reached, instr.Block())
}
