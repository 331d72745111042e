// Package analyzer is the part of rebufvet that works on one package at a time, for go vet,
// golangci-lint and other drivers.
//
// It reports only definite faults, and only those that one package shows. To learn that a
// method is safe, run the rebufvet command on the whole program.
package analyzer

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/verdict"
)

// Analyzer reports uses of rebuf's memory after it has expired, second releases, and writes after Freeze.
var Analyzer = &analysis.Analyzer{
	Name: "rebufvet",
	Doc:  "report uses of memory that is borrowed from rebuf after it has expired",
	URL:  "https://pkg.go.dev/github.com/rebuf/rebuf/cmd/rebufvet/analyzer",
	Run:  run,
}

func run(pass *analysis.Pass) (any, error) {
	if !usesRebuf(pass.TypesInfo) {
		return nil, nil
	}
	report, err := verdict.Check(program.OnePackage(build(pass)), contract.BuiltIn(), verdict.Request{})
	if err != nil {
		return nil, err
	}
	for _, misuse := range report.Misuses {
		pass.Report(diagnostic(misuse.Step, misuse.Kind, misuse.Path))
	}
	for _, method := range report.Methods {
		isReported := func(misuse verdict.Problem) bool { return misuse.Pos == method.At.Pos }
		if method.Verdict == verdict.Keeps && !slices.ContainsFunc(report.Misuses, isReported) {
			pass.Report(diagnostic(method.At, method.Name+" keeps borrowed memory", method.Path))
		}
	}
	return nil, nil
}

func usesRebuf(info *types.Info) bool {
	for _, object := range info.Uses {
		if object.Pkg() != nil && object.Pkg().Path() == program.RebufPath {
			return true
		}
	}
	return false
}

// build returns the package in SSA form. Unlike package buildssa, it instantiates generic functions.
func build(pass *analysis.Pass) *ssa.Package {
	code := ssa.NewProgram(pass.Fset, ssa.InstantiateGenerics)
	var declare func(packages []*types.Package)
	declare = func(packages []*types.Package) {
		for _, imported := range packages {
			if code.Package(imported) == nil {
				code.CreatePackage(imported, nil, nil, true)
				declare(imported.Imports())
			}
		}
	}
	declare(pass.Pkg.Imports())
	pkg := code.CreatePackage(pass.Pkg, pass.Files, pass.TypesInfo, false)
	pkg.Build()
	return pkg
}

func diagnostic(at verdict.Step, summary string, path []verdict.Step) analysis.Diagnostic {
	d := analysis.Diagnostic{Pos: at.Pos, Message: summary + ": " + at.What}
	for _, step := range path {
		if step != at {
			d.Related = append(d.Related, analysis.RelatedInformation{Pos: step.Pos, Message: step.What})
		}
	}
	return d
}
