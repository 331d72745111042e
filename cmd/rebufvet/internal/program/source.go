package program

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/ssa"
)

// sealed lists the packages, with those under them, whose source is not read. It is too far
// below Go's rules to show what a function keeps, and it is a third of a typical program.
var sealed = []string{
	"runtime", "reflect", "syscall", "unique", "weak", "sync/atomic", "internal", "vendor", "crypto", "math", "net",
	"go", "html", "text/template", "regexp/syntax", "encoding/asn1", "encoding/gob", "encoding/xml",
	"golang.org/x/crypto", "golang.org/x/net", "golang.org/x/sys", "golang.org/x/text",
	"google.golang.org/protobuf/internal", "google.golang.org/protobuf/proto", "google.golang.org/protobuf/reflect",
	GRPCPath + "/internal/transport", "github.com/klauspost/compress",
}

// IsSealed reports whether the package's functions are known only by their contracts.
func IsSealed(path string) bool {
	isUnder := func(root string) bool {
		rest, ok := strings.CutPrefix(path, root)
		return ok && (rest == "" || rest[0] == '/')
	}
	return slices.ContainsFunc(sealed, isUnder) && path != "internal/stringslite" && path != "internal/bytealg"
}

// A Source is a set of packages, with all that they import, in SSA form.
type Source struct {
	Roots   []*ssa.Package
	modules map[*types.Package]string
}

// Load type-checks the packages that match the patterns, as the go command would in dir.
// Its error has the compiler's messages.
func Load(dir string, patterns ...string) (*Source, error) {
	sealedFiles, err := listSealedFiles(dir, patterns)
	if err != nil {
		return nil, err
	}
	config := &packages.Config{Dir: dir, Mode: packages.LoadAllSyntax | packages.NeedModule, Fset: token.NewFileSet()}
	config.ParseFile = func(files *token.FileSet, name string, text []byte) (*ast.File, error) {
		file, err := parser.ParseFile(files, name, text, parser.SkipObjectResolution)
		if err == nil && sealedFiles[name] {
			dropBodies(file)
		}
		return file, err
	}
	loaded, err := packages.Load(config, patterns...)
	if err != nil {
		return nil, err
	}
	if len(loaded) == 0 {
		return nil, fmt.Errorf("no packages match %s", strings.Join(patterns, " "))
	}
	if err := failures(loaded); err != nil {
		return nil, err
	}
	return build(config.Fset, loaded), nil
}

func listSealedFiles(dir string, patterns []string) (map[string]bool, error) {
	mode := packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule
	listed, err := packages.Load(&packages.Config{Dir: dir, Mode: mode}, patterns...)
	files := map[string]bool{}
	for pkg := range packages.Postorder(listed) {
		for _, name := range pkg.GoFiles {
			files[name] = isSealed(pkg)
		}
	}
	return files, err
}

func isSealed(pkg *packages.Package) bool {
	return IsSealed(pkg.PkgPath) && (pkg.Module == nil || !pkg.Module.Main)
}

// dropBodies makes a file's functions external, as those in assembly are. Generic ones cannot be.
func dropBodies(file *ast.File) {
	for _, declaration := range file.Decls {
		fn, ok := declaration.(*ast.FuncDecl)
		if !ok || fn.Body == nil || fn.Type.TypeParams != nil || hasGenericReceiver(fn) {
			continue
		}
		fn.Body = nil
		if fn.Recv == nil && fn.Name.Name == "init" {
			fn.Body = &ast.BlockStmt{}
		}
	}
}

func hasGenericReceiver(fn *ast.FuncDecl) bool {
	return fn.Recv != nil && strings.Contains(types.ExprString(fn.Recv.List[0].Type), "[")
}

// failures returns the errors in the packages. Those that dropBodies causes, such as unused imports, are none.
func failures(loaded []*packages.Package) error {
	var all []error
	for pkg := range packages.Postorder(loaded) {
		for _, failure := range pkg.Errors {
			if !isSealed(pkg) || failure.Kind != packages.TypeError {
				all = append(all, errors.New(strings.TrimPrefix(failure.Error(), "-: ")))
			}
		}
		for _, failure := range pkg.TypeErrors {
			if isSealed(pkg) && !failure.Soft {
				all = append(all, failure)
			}
		}
	}
	return errors.Join(all...)
}

func build(files *token.FileSet, loaded []*packages.Package) *Source {
	source := &Source{modules: map[*types.Package]string{}}
	code := ssa.NewProgram(files, ssa.InstantiateGenerics)
	for pkg := range packages.Postorder(loaded) {
		created := code.CreatePackage(pkg.Types, pkg.Syntax, pkg.TypesInfo, true)
		if pkg.Module != nil {
			source.modules[pkg.Types] = pkg.Module.Path
		}
		if slices.Contains(loaded, pkg) {
			source.Roots = append(source.Roots, created)
		}
		// Building each at once lets the collector take its type information, which is most of the memory.
		pkg.TypesInfo = nil
		created.Build()
	}
	slices.SortFunc(source.Roots, func(a, b *ssa.Package) int { return strings.Compare(a.Pkg.Path(), b.Pkg.Path()) })
	return source
}
