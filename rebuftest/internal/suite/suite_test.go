package suite

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebuftest"
)

// scenario has the words that describe the suite which this process is to be, if any.
var scenario = os.Getenv("REBUF_TEST_SUITE")

func is(word string) bool { return strings.Contains(scenario, word) }

var scoped = rebuf.WithScopes(testpb.Blobs_Call_FullMethodName)

func TestMain(m *testing.M) {
	if scenario == "" {
		os.Exit(m.Run())
	}
	var opts []rebuf.Option
	if is("strict") {
		opts = append(opts, rebuftest.Strict())
	}
	if is("threshold") {
		opts = append(opts, rebuf.WithPayloadThreshold(1))
	}
	if is("early") {
		rebuf.New(scoped)
	}
	os.Exit(rebuftest.Main(m.Run, opts...))
}

// A store is production code, which knows nothing of rebuftest.
type store struct {
	testpb.UnimplementedBlobsServer
	values chan []byte
}

func (s store) Call(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	if is("keeps") {
		s.values <- req.GetData()
	} else {
		s.values <- []byte(string(req.GetData()))
	}
	return new(testpb.Blob), nil
}

// TestStore is the existing suite, with small test data.
func TestStore(t *testing.T) {
	if scenario == "" || is("idle") {
		t.Skip("not part of this process's suite")
	}
	r := rebuf.New(scoped)
	if is("own") {
		r = rebuftest.New(t, scoped)
	}
	if is("frozen") {
		data := []byte("constant")
		buf := r.Wrap(data, nil)
		data[0]++
		buf.Release()
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s, server := store{values: make(chan []byte, 1)}, grpc.NewServer(r.ServerOptions()...)
	testpb.RegisterBlobsServer(server, s)
	go func() { _ = server.Serve(listener) }() // GracefulStop ends it
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	value := testutil.Pattern(1, 100)
	_, err = testpb.NewBlobsClient(conn).Call(t.Context(), &testpb.Blob{Data: value})
	server.GracefulStop()
	if err != nil || string(<-s.values) != string(value) || is("failing") {
		t.Errorf("the stored value is wrong: %v", err)
	}
}

func TestSuites(t *testing.T) {
	if scenario != "" {
		t.Skip("this process is one of them")
	}
	const small = "nothing was checked for /rebuf.test.Blobs/Call: it borrowed nothing"
	lateRead := "TestMain: use of 100 bytes borrowed by /rebuf.test.Blobs/Call after their release"
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		lateRead = "the stored value is wrong" // since it has been poisoned
	}
	for _, test := range []struct {
		scenario, flag string
		passes         bool
		says           string // or "" for nothing from rebuftest
	}{
		{scenario: "threshold strict", passes: true},
		{scenario: "threshold strict failing"},
		{scenario: "keeps", passes: true, says: small},
		{scenario: "keeps strict", says: small},
		{scenario: "keeps strict", flag: "-test.run=TestStore", passes: true, says: small},
		{scenario: "keeps threshold", says: lateRead},
		{scenario: "threshold frozen", says: "after they were frozen by Wrap"},
		{scenario: "threshold own", passes: true, says: small}, // a test's own New has its own options
		{scenario: "threshold early", passes: true, says: "made before Main"},
		{scenario: "threshold early strict", says: "made before Main"},
		{scenario: "idle strict", says: "no Recycler was made"},
	} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=5m", cmp.Or(test.flag, "-test.v"))
		child.Env = append(os.Environ(), "REBUF_TEST_SUITE="+test.scenario, "GORACE=atexit_sleep_ms=0")
		output, err := child.CombinedOutput()
		if passed := err == nil; passed != test.passes {
			t.Errorf("%+v: passed = %t:\n%s", test, passed, output)
		}
		text := string(output)
		if !strings.Contains(text, test.says) || test.says == "" && strings.Contains(text, "rebuftest:") {
			t.Errorf("%+v: the output is:\n%s", test, output)
		}
	}
}
