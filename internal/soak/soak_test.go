package main

import (
	"bytes"
	"context"
	"io"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

func mustParse(t *testing.T, line string) config {
	t.Helper()
	c, err := parseFlags(strings.Fields(line), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestShortRunCoversEverything(t *testing.T) {
	var out strings.Builder
	counts, err := run(t.Context(), mustParse(t, "-calls 3000 -duration 0s"), &out)
	if err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	wantSome := func(choices []choice, counts []atomic.Int64) {
		for i, c := range choices {
			if counts[i].Load() == 0 {
				t.Errorf("the run had no %s:\n%s", c.name, &out)
			}
		}
	}
	wantSome(methods[:], counts.methods[:])
	wantSome(faults[:], counts.faults[:])
	wantSome(sources[:], counts.sources[:])
	wantSome(behaviours[:], counts.behaviours[:])
	if secured := counts.securedLinks.Load(); secured == 0 || secured == counts.links.Load() {
		t.Errorf("the run lacked links with or without TLS:\n%s", &out)
	}
	if counts.doubled.Load() == 0 || counts.loans.Load() == 0 {
		t.Errorf("the run lacked doubled options or Loans:\n%s", &out)
	}
	if counts.outcomes[succeeded].Load() < 2000 || counts.kept.Load() == 0 || counts.holds.Load() == 0 || counts.compressed.Load() == 0 {
		t.Errorf("the run did too little:\n%s", &out)
	}
}

// A wrongService passes each unary response through a mistake.
type wrongService struct {
	*service
	mistake mistake
}

type mistake func(e *endpoint, request, response *testpb.Blob) error

func (w wrongService) Call(ctx context.Context, request *testpb.Blob) (*testpb.Blob, error) {
	response, err := w.service.Call(ctx, request)
	if err != nil {
		return nil, err
	}
	e := &endpoint{site: w.site, plan: w.site.planner.plan(request.GetId()), scope: rebuf.ScopeFrom(ctx)}
	return response, w.mistake(e, request, response)
}

func TestWrongHandlersFailTheRun(t *testing.T) {
	var leaked sync.Map
	for _, test := range []struct {
		name, want string
		mistake    mistake
	}{
		{"flips a bit", "wrong byte", func(_ *endpoint, _, response *testpb.Blob) error {
			if response.Data = bytes.Clone(response.Data); len(response.Data) > 0 {
				response.Data[len(response.Data)/2] ^= 1
			}
			return nil
		}},
		{"returns an error", "unexpected error", func(*endpoint, *testpb.Blob, *testpb.Blob) error {
			return status.Error(codes.Internal, "not in the plan")
		}},
		{"leaks memory", "live heap grew", func(e *endpoint, _, _ *testpb.Blob) error {
			leaked.Store(e.plan.number, make([]byte, 512<<10)) // several times the allowance, in all
			return nil
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			defer leaked.Clear()
			c := mustParse(t, "-calls 2000 -duration 0s")
			c.handlers = func(s *service) testpb.BlobsServer { return wrongService{s, test.mistake} }
			if _, err := run(t.Context(), c, io.Discard); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestKeptRequestFailsTheRun(t *testing.T) {
	if testutil.Race {
		t.Skip("the mistake is a data race")
	}
	c := mustParse(t, "-calls 2000 -duration 0s")
	c.handlers = func(s *service) testpb.BlobsServer {
		return wrongService{s, func(e *endpoint, request, _ *testpb.Blob) error {
			e.keep(request.GetData(), e.plan.requests[0].content) // with no Abandon
			return nil
		}}
	}
	if _, err := run(t.Context(), c, io.Discard); err == nil || !strings.Contains(err.Error(), "what was kept from") {
		t.Errorf("got %v, want a wrong byte in a kept payload", err)
	}
}

func TestLeftoversFailTheRun(t *testing.T) {
	c := mustParse(t, "-calls 1 -duration 0s -concurrency 1")
	c.leftoverPatience = 0
	c.handlers = func(s *service) testpb.BlobsServer {
		(&endpoint{site: s.site}).wrap(make([]byte, 4096))
		for range 10 {
			go func() { <-t.Context().Done() }()
		}
		return s
	}
	_, err := run(t.Context(), c, io.Discard)
	for _, want := range []string{"goroutines outlived", "Wraps never ran"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLimitFailsTheRun(t *testing.T) {
	c := mustParse(t, "-calls 1000000000 -duration 0s")
	c.limit = time.Nanosecond
	if _, err := run(t.Context(), c, io.Discard); err == nil || !strings.Contains(err.Error(), "-limit") {
		t.Errorf("got %v, want an error that names -limit", err)
	}
}

func TestSeedDecidesThePlans(t *testing.T) {
	first, again, other := newPlanner(1, largestPayload), newPlanner(1, largestPayload), newPlanner(2, largestPayload)
	for number := range int64(20) {
		if p := first.plan(number); !reflect.DeepEqual(p, again.plan(number)) || reflect.DeepEqual(p, other.plan(number)) {
			t.Errorf("%v does not follow from the seed", p)
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for _, line := range []string{
		"-seed -1", "-calls 0", "-calls many", "-duration -1s", "-duration 1h", "-limit 0s", "-limit 25h",
		"-concurrency 0", "-concurrency 1001", "-unknown", "stray",
	} {
		args := strings.Fields(line)
		if _, err := parseFlags(args, io.Discard); err == nil || !strings.Contains(err.Error(), args[0]) {
			t.Errorf("soak %s: got %v, want an error that names %s", line, err, args[0])
		}
	}
}
