package stock

import (
	"go/build"
	"slices"
	"testing"
)

// Any other import could put this package's initialization after that of one which sets a pool.
func TestImportsOnlyPackageMem(t *testing.T) {
	found, err := build.ImportDir(".", 0)
	if err != nil || !slices.Equal(found.Imports, []string{"google.golang.org/grpc/mem"}) {
		t.Errorf("imports = %v (%v)", found.Imports, err)
	}
}
