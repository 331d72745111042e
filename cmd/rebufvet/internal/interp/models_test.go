package interp

import (
	"go/types"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// lendNothing has the rest of rebuf's functions, which neither lend memory nor end a loan. Its options are left out.
var lendNothing = []string{
	"New", "RecyclerFrom", "AppendCodec", "Codec", "DialOptions", "Disable", "Enable", "Install", "Make",
	"ServerOptions", "Stats", "DialCredentials", "ServerCredentials",
}

const rebufproto = program.RebufPath + "/rebufproto"

const corpus = "github.com/rebuf/rebuf/cmd/rebufvet/corpus/"

// loadCorpus loads the code whose behaviour the corpus's own tests confirm by running it.
var loadCorpus = sync.OnceValues(func() (*program.Source, error) {
	return program.Load("../../corpus", "./models/keeps", "./models/safe", "./safe/...", "./keeps/...", "./misuse/...", rebufproto)
})

func corpusRoots(t *testing.T, prefix string) (*program.Source, []*ssa.Package) {
	t.Helper()
	source, err := loadCorpus()
	if err != nil {
		t.Fatal(err)
	}
	return source, without(source.Roots, func(root *ssa.Package) bool { return !strings.HasPrefix(root.Pkg.Path(), prefix) })
}

// libraryContracts are what a user would assume of the package that stands for another module.
const libraryContracts = `
reads ` + corpus + `models/library.{Walk,Inspect,Index} it keeps nothing
holds ` + corpus + `models/library.Check its error has the data
`

// TestModelsAgreeWithRuns judges the cases that package corpus/models runs.
func TestModelsAgreeWithRuns(t *testing.T) {
	contracts := contract.BuiltIn()
	if err := contracts.Add("assume.txt", libraryContracts); err != nil {
		t.Fatal(err)
	}
	source, roots := corpusRoots(t, corpus+"models/")
	wants := map[string]string{"Found": "a fault", "Doubted": "a doubt", "Cases": "nothing"}
	unseen := maps.Clone(wants)
	for _, root := range roots {
		config := New(source.Program(root), contracts).WithScoped(nil)
		for label, want := range wants {
			cases := root.Pkg.Scope().Lookup(label)
			if cases == nil {
				continue
			}
			delete(unseen, label)
			for method := range cases.Type().(*types.Named).Methods() {
				t.Run(label+"/"+method.Name(), func(t *testing.T) {
					result := runCase(config, root.Prog.FuncValue(method))
					if got := describe(result); got != want {
						t.Errorf("found %s, want %s", got, want)
						for _, f := range result.Findings {
							t.Logf("%s: %s: %s", root.Prog.Fset.Position(f.At.Pos), f.At.What, f.Doubt)
						}
					}
				})
			}
		}
	}
	if len(unseen) > 0 {
		t.Errorf("there are no cases for %v", unseen)
	}
}

func describe(result *Result) string {
	switch {
	case result.HasFault():
		return "a fault"
	case len(result.Findings) > 0:
		return "a doubt"
	}
	return "nothing"
}

// runCase gives a case a request that a message scope has lent, keeps what it returns, and ends the scope.
func runCase(config *Config, fn *ssa.Function) *Result {
	return withEnoughCare(func(care care) *Result {
		m, st := config.newMachine(fn)
		m.care, m.served = care, m.name(identity{role: unaryScope}, nil)
		return m.run(st, func(st *state) {
			t := fn.Params[2].Type()
			request := m.newVariable(st, nil, program.Deref(t), m.zero(program.Deref(t)))
			m.receive(st, nil, m.boxed(st, nil, request, t), lending{holder: m.served, scope: m.served, whole: true})
			args := []*value{m.zero(fn.Params[0].Type()), contextOf(m.served, ""), request}
			for _, end := range m.callFunction(st, &call{args: args}, fn, nil) {
				m.escape(end, nil, end.result, share{})
				m.endScope(end, m.served, m.atExit(end, "expires when the call ends", ""))
			}
		})
	})
}

// A model that nothing runs may be wrong, and one whose function has moved would silently stop applying.
func TestEveryModelIsRun(t *testing.T) {
	source, roots := corpusRoots(t, corpus)
	p := source.Program(roots...)
	const makeNoZero = "internal/bytealg.MakeNoZero" // only the standard library can call it, as bytes.Repeat does
	run := map[string]bool{makeNoZero: p.CalledNames()[makeNoZero]}
	for _, fn := range p.Functions {
		if slices.ContainsFunc(p.CallsOf(fn), isInCorpus) {
			run[program.FullName(fn)] = true
		}
	}
	for _, models := range []map[string]behaviour{rebufModels, libraryModels} {
		for _, name := range slices.Sorted(maps.Keys(models)) {
			if !run[name] {
				t.Errorf("%s has a model, but no case or program of the corpus calls it", name)
			}
		}
	}
}

func isInCorpus(call ssa.CallInstruction) bool {
	pkg := program.PackageOf(call.Parent())
	return call.Common().StaticCallee() != nil && pkg != nil && strings.HasPrefix(pkg.Path(), corpus)
}

// functionsOf returns the functions and methods that a package declares.
func functionsOf(pkg *types.Package) []*types.Func {
	var functions []*types.Func
	for _, name := range pkg.Scope().Names() {
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Func:
			functions = append(functions, object)
		case *types.TypeName:
			if !object.Exported() {
				continue
			}
			for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
				functions = append(functions, method.Obj().(*types.Func))
			}
		}
	}
	return functions
}

// A new function that lends memory would otherwise be taken to return ordinary memory.
func TestAllOfRebufIsKnown(t *testing.T) {
	contracts := contract.BuiltIn()
	_, roots := corpusRoots(t, rebufproto)
	for _, fn := range slices.Concat(functionsOf(roots[0].Prog.ImportedPackage(program.RebufPath).Pkg), functionsOf(roots[0].Pkg)) {
		name := fn.FullName()
		isOption := program.IsNamed(resultType(fn.Signature()), program.RebufPath, "Option")
		isListed := fn.Pkg().Path() == program.RebufPath && slices.Contains(lendNothing, fn.Name())
		if fn.Exported() && !strings.Contains(name, "/internal/") && !isOption && !isListed && rebufModels[name] == nil && contracts[name] == nil {
			t.Errorf("%s needs a model, a contract, or a place in lendNothing", name)
		}
	}
}
