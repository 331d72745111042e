package rebuftest_test

import (
	"os"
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

func ExampleStrict() {
	var t *testing.T // the test's own

	// The test fails unless a call of Put borrows memory, and that then expires.
	r := rebuftest.New(t, rebuf.WithScopes("/files.Blobs/Put"), rebuftest.Strict())
	server := grpc.NewServer(r.ServerOptions()...)
	t.Cleanup(server.Stop)
}

func ExampleMain() {
	var m *testing.M // TestMain's own

	// Every Recycler that the suite makes is checked, and lends even small test data.
	os.Exit(rebuftest.Main(m.Run, rebuf.WithPayloadThreshold(1)))
}
