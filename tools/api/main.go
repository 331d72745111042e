// Api prints the public API of the modules in some folders, one declaration, field or
// method to a line. Commands, examples and internal packages are not public.
package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: api MODULE_FOLDER...")
	}
	for i, dir := range os.Args[1:] {
		if i > 0 {
			fmt.Println()
		}
		if err := printAPI(os.Stdout, dir); err != nil {
			log.Fatal(err)
		}
	}
}

func printAPI(out io.Writer, dir string) error {
	public, exportFiles, err := listPackages(dir)
	if err != nil {
		return err
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exportFiles[path])
	})
	var sections []string
	for _, path := range public {
		pkg, err := compiled.Import(path)
		if err != nil {
			return err
		}
		if lines := describe(pkg); len(lines) > 0 {
			sections = append(sections, fmt.Sprintf("package %s\n\n%s\n", path, strings.Join(lines, "\n")))
		}
	}
	_, err = io.WriteString(out, strings.Join(sections, "\n"))
	return err
}

// listPackages compiles the module, and returns its public packages and the file
// that holds each one's type information.
func listPackages(dir string) (public []string, exportFiles map[string]string, err error) {
	list := exec.Command("go", "list", "-C", dir, "-export", "-f", "{{if .GoFiles}}{{.Name}} {{.ImportPath}} {{.Export}}{{end}}", "./...")
	list.Stderr = os.Stderr
	listing, err := list.Output()
	if err != nil {
		return nil, nil, fmt.Errorf("go list in %s: %w", dir, err)
	}
	exportFiles = map[string]string{}
	for line := range strings.Lines(string(listing)) {
		name, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		path, file, _ := strings.Cut(rest, " ")
		folders := strings.Split(path, "/")
		if name != "main" && !slices.Contains(folders, "internal") && !slices.Contains(folders, "examples") {
			public, exportFiles[path] = append(public, path), file
		}
	}
	slices.Sort(public)
	return public, exportFiles, nil
}
