package rebufconnect_test

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/pool"
	"github.com/rebuf/rebuf/rebufconnect"
	pbconnect "github.com/rebuf/rebuf/rebufconnect/internal/testpbconnect"
	"github.com/rebuf/rebuf/rebuftest"
)

func TestCorrectCodePassesTheChecker(t *testing.T) {
	for protocol, configure := range protocols {
		for mode, option := range modes {
			t.Run(protocol+"/"+mode, func(t *testing.T) {
				g := &rig{T: t, r: rebuftest.New(t, option(scoped...), rebuftest.Strict()), pool: pool.Nop()}
				configure(g)
				g.start(echoes)
				g.callEachKind(payloadSize)
			})
		}
	}
}

// keeper returns a handler that keeps its requests, which a scoped one must not do.
func keeper(kept chan<- *blob) func(context.Context, *blob) (*blob, error) {
	return func(_ context.Context, b *blob) (*blob, error) {
		kept <- b
		return new(blob), nil
	}
}

func TestCheckerNamesAHandlerThatKeeps(t *testing.T) {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		t.Skip("pages cannot be protected here")
	}
	const childVariable = "REBUFCONNECT_TEST_CHILD"
	if mode := os.Getenv(childVariable); mode != "" {
		g := &rig{T: t, r: rebuftest.New(t, modes[mode](callProcedure))}
		kept := make(chan *blob, 1)
		g.start(service{call: keeper(kept)})
		must(g.Call(t.Context(), newBlob(1, payloadSize)))
		g.settle()
		t.Log(intact(<-kept))
		return
	}
	for mode := range modes {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), childVariable+"="+mode)
		output, err := child.CombinedOutput()
		_, report, _ := strings.Cut(string(output), "\nrebuftest: ")
		if err == nil || !strings.Contains(report, callProcedure) {
			t.Errorf("%s: want a failure that names the procedure, got:\n%s", mode, output)
		}
	}
}

// The sampler works by the clock, so this test runs on a fake one, and therefore without a connection.
func TestSamplingReportsALateWrite(t *testing.T) {
	for name, opt := range map[string]rebuf.Option{"scoped": rebuf.WithScopes(callProcedure), "dry run": rebuf.WithSurvey()} {
		synctest.Test(t, func(t *testing.T) {
			faults := make(chan rebuf.Fault, 100)
			r := rebuf.New(opt, rebuf.WithSampling(1, func(f rebuf.Fault) { faults <- f }))
			kept := make(chan *blob, 1)
			server, mux := rebufconnect.NewServer(r), http.NewServeMux()
			pbconnect.RegisterBlobsHandler(server, service{call: keeper(kept)})
			connecthttp.Mount(mux, server, rebufconnect.WithCodecs(r))
			body := bytes.NewReader(must(proto.Marshal(newBlob(1, payloadSize))))
			req := httptest.NewRequest(http.MethodPost, callProcedure, body)
			req.Header.Set("Content-Type", "application/proto")
			mux.ServeHTTP(httptest.NewRecorder(), req)

			time.Sleep(2 * time.Second) // for a dry run's request to expire
			(<-kept).Data[0]++
			time.Sleep(2 * time.Hour)
			select {
			case fault := <-faults:
				if fault.Method != callProcedure || fault.Kind != rebuf.FaultWriteAfterRelease {
					t.Errorf("%s: got %+v, want a late write in %s", name, fault, callProcedure)
				}
			default:
				t.Errorf("%s: nothing was reported", name)
			}
		})
	}
}

func TestSurveyCreditsJSONWithNoSaving(t *testing.T) {
	g := newRig(t, rebuf.WithSurvey())
	g.options = []connecthttp.Option{connecthttp.WithProtoJSON()}
	g.start(echoes)
	must(g.Call(t.Context(), newBlob(1, payloadSize)))
	g.settle()
	if got := g.r.Stats().Traffic[callProcedure]; got.ReceivedMessages != 2 || got.MessageScopeSavingBytes != 0 {
		t.Errorf("%+v, want two messages and no saving", got)
	}
}

func TestSurvey(t *testing.T) {
	g := newRig(t, rebuf.WithSurvey())
	g.start(echoes)
	g.server.SetUnknownHandler(func(context.Context, connect.Spec, connect.ServerStream) error { return nil })
	g.callEachKind(payloadSize)
	g.post("/rebuf.test.Blobs/Invented", http.Header{"Content-Type": {"application/proto"}}, nil)
	g.settle()
	traffic := g.r.Stats().Traffic
	for procedure, want := range map[string]struct{ messages, saved uint64 }{
		callProcedure: {2, 2}, uploadProcedure: {4, 2}, downloadProcedure: {4, 2}, chatProcedure: {6, 4},
	} {
		got := traffic[procedure]
		if got.Calls != 2 || got.ReceivedMessages != want.messages {
			t.Errorf("%s: %+v, want 2 calls and %d messages", procedure, got, want.messages)
		}
		if got.ReceivedPayloadBytes != want.messages*payloadSize || got.SentBytes != got.ReceivedBytes {
			t.Errorf("%s: %+v, want each payload counted once each way", procedure, got)
		}
		if got.PayloadScopeSavingBytes != want.saved*payloadSize {
			t.Errorf("%s would save %d bytes, want %d payloads", procedure, got.PayloadScopeSavingBytes, want.saved)
		}
	}
	if len(traffic) != len(scoped)+1 || traffic["other"].Calls != 1 {
		t.Errorf("counted %v, want no name from the peer", traffic)
	}
}
