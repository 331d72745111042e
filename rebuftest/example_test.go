package rebuftest_test

import (
	"testing"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/rebuftest"
)

// An example has no *testing.T, so this one is compiled but not run.
func ExampleNew() {
	var t *testing.T // the test's own

	r := rebuftest.New(t, rebuf.WithScopes("/files.Blobs/Get"))
	server := grpc.NewServer(r.ServerOptions()...)
	t.Cleanup(server.Stop) // runs before the search for leaks

	// Register the service, serve, and make calls as usual.
}
