package rebuf_test

import (
	"bytes"
	"context"
	"log"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rebuf/rebuf"
)

// switchScopes are the two ways to turn the tested methods off.
var switchScopes = map[string][]string{"all": nil, "by method": {callMethod, chatMethod}}

// The handlers here are wrong: they keep what they borrow. Off makes them right.
func TestDisableMakesWrongProgramsSafe(t *testing.T) {
	for name, methods := range switchScopes {
		t.Run(name, func(t *testing.T) {
			g := newRig(t)
			g.pauseCollector()
			kept := make(chan *blob, 20)
			g.start(handlers{
				call: func(ctx context.Context, req *blob) (*blob, error) {
					kept <- req
					kept <- filled(9, rebuf.ScopeFrom(ctx).Alloc(payloadSize))
					if req.GetId() == 1 {
						g.must(g.r.Disable(methods...)) // with this call in flight
					}
					return req, nil
				},
				chat: func(stream chatStream) error {
					return each(stream, func(b *blob) error { kept <- b; return stream.Send(b) })
				},
			})
			ctx, scope := g.r.NewScope(t.Context())
			stream := g.chat(ctx)
			kept <- g.exchange(stream, newBlob(0, payloadSize))
			for id := 1; id < 3; id++ {
				kept <- g.call(ctx, newBlob(id, payloadSize))
				kept <- g.exchange(stream, newBlob(id, payloadSize))
			}
			g.finish(stream)
			scope.Close()
			g.collectBorrowed()
			for len(kept) > 0 {
				g.check("kept", <-kept)
			}
			got := g.stats(callMethod)
			if got.Abandoned.Disabled != 4 || got.Recycled != 0 || got.Disabled == g.r.Stats().Disabled {
				t.Errorf("stats = %+v", got)
			}

			g.must(g.r.Enable(methods...))
			g.call(t.Context(), newBlob(3, payloadSize))
			g.awaitBorrowed(0)
			if got := g.stats(callMethod); got.Recycled != 1 {
				t.Errorf("after Enable, stats = %+v", got)
			}
		})
	}
}

func TestDisableStopsUsingThePool(t *testing.T) {
	g := newRig(t).start(handlers{call: echo})
	earlier := g.r.NewBuffer(payloadSize)
	g.must(g.r.Disable())
	kept := []*blob{frozenBlob(1, earlier), nil}
	later := g.r.NewBuffer(payloadSize)
	kept[1] = frozenBlob(2, later)
	g.call(t.Context(), kept[0])
	earlier.Release()
	later.Release()
	var gets uint64
	for _, class := range g.pool.Stats().Classes {
		gets += class.Hits + class.Borrows + class.Misses
	}
	if idle := g.pool.Stats().IdleBytes; gets != 1 || idle != 0 {
		t.Errorf("%d Gets, and %d bytes idle", gets, idle)
	}
	g.check("released while off", kept...)
}

func TestDisableRejectsUnknownMethods(t *testing.T) {
	g := newRig(t)
	if err := g.r.Disable(callMethod, "/a/b"); err == nil || !strings.Contains(err.Error(), `"/a/b"`) || g.stats(callMethod).Disabled {
		t.Errorf("error = %v, and stats = %+v", err, g.stats(callMethod))
	}
}

func TestSwitchingUnderLoad(t *testing.T) {
	g := newRig(t).start(handlers{call: echo, chat: echoStream})
	var turn atomic.Int32
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			ctx, scope := g.r.NewScope(t.Context())
			defer scope.Close()
			stream := g.chat(ctx)
			for id := range 50 {
				buf := g.r.NewBuffer(payloadSize)
				req := frozenBlob(id, buf)
				reply := g.call(ctx, req)
				n := turn.Add(1)
				flip := []func(...string) error{g.r.Disable, g.r.Enable}[n%2]
				g.must(flip(scopedMethods[:n/2%3]...))
				g.check("under a switch", reply, g.exchange(stream, req))
				buf.Release()
			}
			g.finish(stream)
		})
	}
	wg.Wait()
}

func TestEnvironmentVariable(t *testing.T) {
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	for value, want := range map[string]struct {
		all, call bool
		warning   string
	}{
		"":                             {},
		"None":                         {},
		"ALL":                          {all: true},
		chatMethod + ", " + callMethod: {call: true},
		"/a/b," + callMethod:           {call: true, warning: "/a/b"},
		"yes":                          {all: true, warning: "REBUF_DISABLE=yes"},
	} {
		logged.Reset()
		t.Setenv("REBUF_DISABLE", value)
		stats := rebuf.New(rebuf.WithScopes(scopedMethods...)).Stats()
		if stats.Disabled != want.all || stats.Methods[callMethod].Disabled != want.call ||
			!strings.Contains(logged.String(), want.warning) || (logged.Len() == 0) != (want.warning == "") {
			t.Errorf("%q: all off %v, Call off %v, logged %q", value, stats.Disabled, stats.Methods[callMethod].Disabled, &logged)
		}
	}
}
