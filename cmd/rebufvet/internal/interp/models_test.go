package interp

import (
	"go/types"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// lendNothing has the rest of rebuf's functions, which neither lend memory nor end a loan. Its options are left out.
var lendNothing = []string{
	"New", "RecyclerFrom", "AppendCodec", "Codec", "DialOptions", "Disable", "Enable", "Install", "Make",
	"ServerOptions", "Stats",
}

const rebufproto = program.RebufPath + "/rebufproto"

// functionsOf returns the functions and methods that some packages declare, by full name.
func functionsOf(t *testing.T, paths []string) map[string]*types.Func {
	t.Helper()
	loaded, err := packages.Load(&packages.Config{Dir: "../../corpus", Mode: packages.NeedTypes}, paths...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("the packages do not load:", err)
	}
	functions := map[string]*types.Func{}
	for _, pkg := range loaded {
		for _, name := range pkg.Types.Scope().Names() {
			object := pkg.Types.Scope().Lookup(name)
			if fn, isFunction := object.(*types.Func); isFunction {
				functions[fn.FullName()] = fn
			}
			if _, isType := object.(*types.TypeName); !isType {
				continue
			}
			for _, receiver := range []types.Type{object.Type(), types.NewPointer(object.Type())} {
				for method := range types.NewMethodSet(receiver).Methods() {
					fn := method.Obj().(*types.Func)
					functions[fn.FullName()] = fn
				}
			}
		}
	}
	return functions
}

// A model whose function has moved would silently stop applying. The contracts have a test of their own.
func TestModelsNameRealFunctions(t *testing.T) {
	var names, paths []string
	for _, models := range []map[string]behaviour{rebufModels, clientModels, libraryModels} {
		names = slices.AppendSeq(names, maps.Keys(models))
	}
	for _, name := range names {
		qualified, _, _ := strings.Cut(strings.TrimLeft(name, "(*"), ")")
		paths = with(paths, qualified[:strings.LastIndex(qualified, ".")])
	}
	functions := functionsOf(t, paths)
	for _, name := range names {
		if functions[name] == nil {
			t.Errorf("%s has a model, but does not exist", name)
		}
	}
}

// A new function that lends memory would otherwise be taken to return ordinary memory.
func TestAllOfRebufIsKnown(t *testing.T) {
	contracts := contract.BuiltIn()
	for name, fn := range functionsOf(t, []string{program.RebufPath, rebufproto}) {
		isOption := program.IsNamed(resultType(fn.Signature()), program.RebufPath, "Option")
		isListed := fn.Pkg().Path() == program.RebufPath && slices.Contains(lendNothing, fn.Name())
		if fn.Exported() && !strings.Contains(name, "/internal/") && !isOption && !isListed && rebufModels[name] == nil && contracts[name] == nil {
			t.Errorf("%s needs a model, a contract, or a place in lendNothing", name)
		}
	}
}
