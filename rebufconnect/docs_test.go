package rebufconnect_test

import (
	"testing"

	"github.com/rebuf/rebuf/internal/doctest"
)

func TestManualCompiles(t *testing.T) {
	const module = "github.com/rebuf/rebuf"
	c := doctest.NewCompiler(t, []string{
		"net/http", "connectrpc.com/connect/v2/connecthttp", module, module + "/rebufconnect",
		"pbconnect " + module + "/rebufconnect/internal/testpbconnect",
	}, "var (blobs pbconnect.BlobsHandler; mux *http.ServeMux; url string)\n")
	if c.CheckPage(t, "../docs/connect.md") == 0 {
		t.Error("found no code")
	}
}
