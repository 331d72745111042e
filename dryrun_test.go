package rebuf_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// dryRun is samplingRun with a survey in place of the scopes.
func dryRun(t *testing.T, test func(*testing.T, *samplingRig)) {
	samplingRunWith(t, test, rebuf.WithSurvey(), ownCodec)
}

// wantDryRun is want, for faults of the dry run in one method.
func (r *samplingRig) wantDryRun(method string, kinds ...rebuf.FaultKind) rebuf.TrafficStats {
	r.t.Helper()
	for _, fault := range r.want(kinds...) {
		if !fault.DryRun || fault.Method != method {
			r.t.Errorf("a fault has DryRun %t and the method %q, want true and %q", fault.DryRun, fault.Method, method)
		}
	}
	return r.Stats().Traffic[method]
}

func (r *samplingRig) send(client testpb.BlobsClient, requests ...*blob) {
	r.t.Helper()
	for _, req := range requests {
		_, err := client.Call(r.t.Context(), req)
		r.must(err)
	}
}

func TestDryRunJudgesUnaryHandlers(t *testing.T) {
	const payload, part = rebuf.FaultKeptAfterRelease, rebuf.FaultKeptPart
	small := &blob{Data: []byte("key"), Note: "note", Parts: []*blob{{Id: 7}}}
	mixed := &blob{Data: samplingBlob(1).GetData(), Parts: []*blob{{Id: 7}}}
	for name, test := range map[string]struct {
		req   *blob
		keep  func(*blob) any
		late  func(kept any) // runs after the call, and ends the keeping
		fault rebuf.FaultKind
	}{
		"a kept request":       {req: mixed, keep: func(b *blob) any { return b }, fault: payload},
		"a kept payload":       {req: mixed, keep: func(b *blob) any { return b.GetData()[9:] }, fault: payload},
		"a kept small request": {req: small, keep: func(b *blob) any { return b }, fault: part},
		"a kept sub-message":   {req: small, keep: func(b *blob) any { return b.GetParts()[0] }, fault: part},
		"kept tiny bytes":      {req: small, keep: func(b *blob) any { return b.GetData() }, fault: part},
		"a kept part beside a payload": {
			req: mixed, keep: func(b *blob) any { return b.GetParts()[0] }, fault: part,
		},
		"a kept part among many": { // which is the only one of its field
			req: newTree(1), keep: func(b *blob) any { return b.GetParts() }, fault: part,
		},
		"a string beside tiny bytes": {req: small, keep: func(b *blob) any { return b.GetNote() }},
		"a kept string":              {req: newTree(1), keep: func(b *blob) any { return b.GetParts()[5].GetNote() }},
		"a clone":                    {req: mixed, keep: func(b *blob) any { return proto.Clone(b) }},
		"a late write": {
			req: samplingBlob(1), keep: func(b *blob) any { return b.GetData() },
			late: func(kept any) { kept.([]byte)[0]++ }, fault: rebuf.FaultWriteAfterRelease,
		},
	} {
		t.Run(name, func(t *testing.T) {
			dryRun(t, func(t *testing.T, r *samplingRig) {
				cache := make(chan any, 1)
				r.send(r.connect(samplingService{call: func(_ context.Context, req *blob) *blob {
					if !proto.Equal(req, test.req) {
						t.Error("the dry run changed the request")
					}
					cache <- test.keep(req)
					return new(blob)
				}}), test.req)
				if test.late != nil {
					<-time.After(2 * time.Second)
					test.late(<-cache)
				}
				var faults []rebuf.FaultKind
				if test.fault != "" {
					faults = append(faults, test.fault)
				}
				got := r.wantDryRun(callMethod, faults...)
				counted := test.fault
				if test.late != nil {
					counted = payload
				}
				for fault, count := range map[rebuf.FaultKind]uint64{
					"": got.DryRunPassed, payload: got.DryRunKeptPayload, part: got.DryRunKeptPart,
				} {
					if count > 1 || (count == 1) != (fault == counted) {
						t.Errorf("traffic = %+v, want one sample, with the fault %q", got, test.fault)
					}
				}
				runtime.KeepAlive(cache)
			})
		})
	}
}

// A part is an object of its own: it takes a finalizer, and pins no other.
func TestDryRunDecodesOrdinaryObjects(t *testing.T) {
	parts := make(chan []*blob, 1)
	g := newSurveyRig(t, rebuf.WithSampling(1, func(rebuf.Fault) {}))
	g.start(handlers{call: func(_ context.Context, req *blob) (*blob, error) {
		parts <- req.GetParts()[:2]
		return new(blob), nil
	}})
	g.call(t.Context(), newTree(1))
	pair := <-parts
	kept, neighbour := pair[1], weak.Make(pair[0])
	testutil.CollectUntil(t, "a kept part's neighbour is collected", func() bool { return neighbour.Value() == nil })
	runtime.SetFinalizer(kept, func(*blob) {})
}

func TestDryRunLetsOuterInterceptorsWrite(t *testing.T) {
	dryRun(t, func(t *testing.T, r *samplingRig) {
		wipe := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			defer clear(req.(*blob).GetData())
			return next(ctx, req)
		}
		service := samplingService{call: func(context.Context, *blob) *blob { return new(blob) }}
		r.send(r.connect(service, grpc.ChainUnaryInterceptor(wipe)), samplingBlob(1))
		if got := r.wantDryRun(callMethod); got.DryRunPassed != 1 {
			t.Errorf("%d samples passed, want 1", got.DryRunPassed)
		}
	})
}

// A store that keeps its requests loses none of them, even when the sampler is full.
func TestDryRunNeverReusesMemory(t *testing.T) {
	dryRun(t, func(t *testing.T, r *samplingRig) {
		const rounds, calls = 2, 1100 // more samples than the quarantine holds
		store := make(chan *blob, rounds*calls*2)
		client := r.connect(samplingService{call: func(_ context.Context, req *blob) *blob {
			store <- req
			return new(blob)
		}})
		message := func(id int) *blob {
			if id%2 == 0 {
				return &blob{Data: samplingBlob(id).GetData(), Parts: newTree(id).GetParts()[:50]}
			}
			return &blob{Id: int64(id), Parts: []*blob{samplingBlob(id), samplingBlob(id + 1), samplingBlob(id + 2)}}
		}
		for round := range rounds {
			for id := range calls {
				r.send(client, message(round*calls+id))
			}
			r.wantDryRun(callMethod, rebuf.FaultKeptAfterRelease) // once, however long it goes on
		}
		for id := range rounds * calls {
			if !proto.Equal(<-store, message(id)) {
				t.Fatalf("request %d has changed", id)
			}
		}
	})
}

func TestDryRunFindsHoardedStream(t *testing.T) {
	for name, hoards := range map[string]bool{"hoarding": true, "not hoarding": false} {
		t.Run(name, func(t *testing.T) {
			dryRun(t, func(t *testing.T, r *samplingRig) {
				count := 2*runtime.NumGoroutine() + 80
				hoard := make(chan *blob, count)
				stream, err := r.connect(samplingService{chat: func(stream chatStream) error {
					return each(stream, func(b *blob) error {
						if hoards || int(b.GetId()) == count-1 { // the last message stays valid for good
							hoard <- b
						}
						return nil
					})
				}}).Chat(t.Context())
				r.must(err)
				for id := range count {
					r.must(stream.Send(samplingBlob(id)))
				}
				r.must(stream.CloseSend())
				if hoards {
					r.wantDryRun(chatMethod, rebuf.FaultKeptAfterRelease)
				} else if got := r.wantDryRun(chatMethod); got.DryRunPassed != uint64(count-1) {
					t.Errorf("%d samples passed, want %d", got.DryRunPassed, count-1)
				}
				runtime.KeepAlive(hoard)
			})
		})
	}
}

func TestDryRunFindsCachedReplies(t *testing.T) {
	dryRun(t, func(t *testing.T, r *samplingRig) {
		client := r.connect(samplingService{call: func(context.Context, *blob) *blob { return samplingBlob(1) }})
		var cache []*blob
		for range 2*runtime.NumGoroutine() + 50 {
			reply, err := client.Call(t.Context(), new(blob))
			r.must(err)
			reply.Data[0]++ // a caller may do that before it closes its scope
			cache = append(cache, reply)
		}
		r.wantDryRun(callMethod, rebuf.FaultKeptAfterRelease)
		runtime.KeepAlive(cache)
	})
}

// Other takes the same type of request as Call, and a server decodes before it knows which.
type twoMethods struct{ samplingService }

func (s twoMethods) Other(ctx context.Context, req *blob) (*blob, error) { return s.Call(ctx, req) }

func TestDryRunBesideScopes(t *testing.T) {
	for name, withScopes := range map[string]func(...string) rebuf.Option{
		"payloads": rebuf.WithScopes, "messages": rebuf.WithMessageScopes,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				faults, cache := make(chan rebuf.Fault, 9), make(chan []byte, 2)
				r := &samplingRig{t: t, Recycler: rebuf.New(withScopes(callMethod), rebuf.WithSurvey(),
					rebuf.WithSampling(1, func(f rebuf.Fault) { faults <- f }))}
				client := r.connect(twoMethods{samplingService{call: func(_ context.Context, req *blob) *blob {
					cache <- req.GetData()
					return new(blob)
				}}})
				r.send(client, samplingBlob(1))
				_, err := client.Other(t.Context(), samplingBlob(2))
				r.must(err)
				samplingWait()
				if len(faults) != 2 {
					t.Fatalf("%d faults, want one for each method", len(faults))
				}
				for range 2 {
					if f := <-faults; f.DryRun != (f.Method == otherMethod) {
						t.Errorf("%s has a fault with DryRun %t", f.Method, f.DryRun)
					}
				}
				runtime.KeepAlive(cache)
				runtime.KeepAlive(r)
			})
		})
	}
}

func TestDryRunNeedsASurveyAndWarns(t *testing.T) {
	for _, surveys := range []bool{false, true} {
		logged := captureLog(t)
		synctest.Test(t, func(t *testing.T) {
			opts := []rebuf.Option{rebuf.WithSampling(1, nil), ownCodec}
			if surveys {
				opts = append(opts, rebuf.WithSurvey())
			}
			r, cache := &samplingRig{t: t, Recycler: rebuf.New(opts...)}, make(chan *blob, 1)
			r.send(r.connect(samplingService{call: func(_ context.Context, req *blob) *blob {
				cache <- req
				return new(blob)
			}}), samplingBlob(1))
			samplingWait()
			runtime.KeepAlive(cache)
		})
		text := logged.String()
		warned := strings.Contains(text, `level=WARN msg="rebuf: a dry run`)
		if warned != surveys || strings.Contains(text, "ERROR") {
			t.Errorf("with a survey: %t; logged %q", surveys, text)
		}
	}
}

func TestDryRunReplacesNoCodec(t *testing.T) {
	logged := captureLog(t)
	r := rebuf.New(rebuf.WithSurvey(), rebuf.WithSampling(1, nil)) // and "json" is registered
	g := (&rig{T: t, r: r}).start(handlers{call: echo})
	reply, err := g.Call(t.Context(), newBlob(1, 10), grpc.CallContentSubtype("json"))
	if err != nil || !intact(reply) {
		t.Errorf("a JSON call = %v, %v, want its echo", reply, err)
	}
	if !strings.Contains(logged.String(), "call Install") {
		t.Errorf("logged %q, want the cure for a dry run that sees nothing", logged)
	}
}

// A payload that a later field overwrites makes the decoder release its memory, and start again.
func TestDryRunOfOverwrittenPayload(t *testing.T) {
	dryRun(t, func(t *testing.T, r *samplingRig) {
		req := samplingBlob(1)
		later, _ := proto.Marshal(samplingBlob(2))
		req.ProtoReflect().SetUnknown(later)
		r.send(r.connect(samplingService{call: func(_ context.Context, req *blob) *blob {
			if !proto.Equal(req, samplingBlob(2)) {
				t.Error("the request is not the later one")
			}
			return new(blob)
		}}), req)
		r.want()
		wantNames(t, r.Recycler, callMethod)
	})
}
