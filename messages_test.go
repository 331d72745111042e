package rebuf_test

import (
	"context"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

const treeParts = 500

// newTree returns a message of many small parts, which follow from its id.
func newTree(id int) *blob {
	tree := newBlob(id, 30)
	for i := range treeParts {
		part := newBlob(id+i, 1+i%40)
		part.Note = "part " + strconv.Itoa(id+i)
		part.Parts = []*blob{{Id: int64(i)}}
		tree.Parts = append(tree.Parts, part)
	}
	return tree
}

// reuseSlabs has other messages take the idle slabs.
func (g *rig) reuseSlabs() {
	g.Helper()
	_, scope := g.r.NewScope(context.Background())
	other, _ := proto.Marshal(newTree(9))
	for range 8 {
		g.must(scope.Unmarshal(other, new(blob)))
	}
	scope.Close()
}

// checkTree fails the test if reusing the idle slabs changes a tree.
func (g *rig) checkTree(what string, trees ...*blob) {
	g.Helper()
	g.reuseSlabs()
	for _, tree := range trees {
		if !proto.Equal(tree, newTree(int(tree.GetId()))) {
			g.Errorf("%s: tree %d is corrupt", what, tree.GetId())
		}
	}
}

var wholeMessages = rebuf.WithMessageScopes(scopedMethods...)

// wantLentAndRecycled requires that about so many trees were lent to a method, and came back.
func (g *rig) wantLentAndRecycled(method string, trees int) {
	g.Helper()
	g.awaitBorrowed(0)
	const leastTreeBytes = treeParts * 150
	if got := g.stats(method); got.RecycledBytes < uint64(trees*leastTreeBytes) {
		g.Errorf("%s: stats = %+v, want %d trees recycled", method, got, trees)
	}
}

func TestMessageScopesLendEveryKindOfMessage(t *testing.T) {
	for name, apply := range setups {
		t.Run(name, func(t *testing.T) {
			g := newRig(t, wholeMessages)
			apply(g)
			g.pauseCollector()
			g.start(handlers{chat: echoStream, call: func(_ context.Context, req *blob) (*blob, error) {
				g.checkTree("a request", req)
				return &blob{Id: req.GetId(), Data: req.GetData(), Parts: req.GetParts()}, nil
			}})
			ctx, scope := g.r.NewScope(g.Context())
			first, second := g.call(ctx, newTree(1)), g.call(ctx, newTree(2))
			stream := g.chat(ctx)
			var last *blob
			for id := range 4 {
				last = g.exchange(stream, newTree(id))
				g.checkTree("a stream's message", last)
			}
			g.finish(stream)
			g.checkTree("a reply", first, second)
			note := first.GetParts()[7].GetNote()
			scope.Close()
			g.awaitEnded(3)
			g.checkTree("a stream's last message", last)
			if note != "part 8" {
				t.Errorf("a kept string became %q", note)
			}
			g.wantLentAndRecycled(callMethod, 4)
			g.wantLentAndRecycled(chatMethod, 6)
		})
	}
}

func TestMessageScopesAllowEveryWayToKeep(t *testing.T) {
	ways := map[string]func(context.Context, *blob) (job, error){
		"Keep":  func(ctx context.Context, b *blob) (job, error) { return keep(ctx, b), nil },
		"Clone": func(_ context.Context, b *blob) (job, error) { return job{blob: proto.CloneOf(b)}, nil },
		"Abandon": func(ctx context.Context, b *blob) (job, error) {
			rebuf.ScopeFrom(ctx).Abandon()
			return job{blob: b}, nil
		},
		"an error": func(_ context.Context, b *blob) (job, error) { return job{blob: b}, errBroken },
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) {
			g := newRig(t, wholeMessages)
			g.pauseCollector()
			jobs := make(chan job, 4)
			g.start(handlers{
				call: func(ctx context.Context, req *blob) (*blob, error) {
					j, err := way(ctx, req)
					jobs <- j
					return new(blob), err
				},
				upload: func(stream uploadStream) error {
					return each(stream, func(b *blob) error {
						j, err := way(stream.Context(), b)
						jobs <- j
						return err
					})
				},
			})
			_, _ = g.Call(g.Context(), newTree(1)) // one way is an error
			stream, err := g.Upload(g.Context())
			g.must(err)
			for id := range 3 {
				_ = stream.Send(newTree(id)) // likewise
			}
			_, _ = stream.CloseAndRecv()
			g.awaitEnded(2)
			for len(jobs) > 0 {
				j := <-jobs
				g.checkTree("a kept message", j.blob)
				j.loan.Release()
			}
			g.collectBorrowed()
		})
	}
}

// keepsOnePart returns a handler that keeps a part of each request, and a weak pointer to another.
func keepsOnePart(kept chan *blob, dropped chan weak.Pointer[blob]) func(context.Context, *blob) (*blob, error) {
	return func(ctx context.Context, req *blob) (*blob, error) {
		if method, _ := grpc.Method(ctx); method == otherMethod {
			kept <- req.GetParts()[100]
			dropped <- weak.Make(req.GetParts()[101])
		}
		return new(blob), nil
	}
}

func TestMethodThatSharesARequestTypeKeepsItsStructs(t *testing.T) {
	for name, other := range map[string]rebuf.Option{"unnamed": rebuf.WithScopes(), "payload scope": rebuf.WithScopes(otherMethod)} {
		t.Run(name, func(t *testing.T) {
			const calls = 10
			kept, dropped := make(chan *blob, calls), make(chan weak.Pointer[blob], calls)
			g := newRig(t, wholeMessages, other).start(handlers{call: keepsOnePart(kept, dropped)})
			g.awaitRequestForever()
			for range calls {
				_, err := g.Other(g.Context(), newTree(3))
				g.must(err)
			}
			g.reuseSlabs()
			parts := make([]*blob, calls)
			for i := range parts {
				parts[i] = <-kept
				neighbour := <-dropped
				testutil.CollectUntil(t, "a kept part's neighbour is collected", func() bool { return neighbour.Value() == nil })
			}
			if want := newTree(3).GetParts()[100]; slices.ContainsFunc(parts, func(b *blob) bool { return !proto.Equal(b, want) }) {
				t.Error("a kept part has changed")
			}
		})
	}
}

func TestWholeRequestForAnUnlinkedMethodIsDisowned(t *testing.T) {
	// rebuf cannot know that this method takes the same type, while another call waits for one.
	g := newRig(t, wholeMessages)
	desc := testpb.Blobs_ServiceDesc
	desc.Methods = slices.Clone(desc.Methods)
	desc.Methods[1].MethodName = "Unlinked"
	g.desc = &desc
	kept := make(chan *blob, 1)
	g.start(handlers{call: func(_ context.Context, req *blob) (*blob, error) {
		kept <- req
		return new(blob), nil
	}})
	g.awaitRequestForever()
	g.must(g.conn.Invoke(g.Context(), "/"+desc.ServiceName+"/Unlinked", newTree(1), new(blob)))
	req := <-kept
	g.checkTree("an unlinked method's request", req)
	part, neighbour := req.GetParts()[100], weak.Make(req.GetParts()[101])
	testutil.CollectUntil(t, "a kept part's neighbour is collected", func() bool { return neighbour.Value() == nil })
	runtime.KeepAlive(part)
}

func TestClientWithoutTheOptionsKeepsItsOwnStructs(t *testing.T) {
	if !inOwnProcess(t) {
		return
	}
	g := newRig(t, wholeMessages)
	g.r.Install()
	g.start(handlers{call: func(context.Context, *blob) (*blob, error) { return newTree(1), nil }})
	g.awaitRequestForever()
	conn, err := grpc.NewClient(g.conn.Target(), insecureCredentials)
	g.must(err)
	defer conn.Close()
	for i := range 10 {
		reply, err := testpb.NewBlobsClient(conn).Other(t.Context(), new(blob))
		g.must(err)
		if i == 0 { // the codec cannot tell this one from the request that it awaits
			continue
		}
		part, neighbour := reply.GetParts()[100], weak.Make(reply.GetParts()[101])
		testutil.CollectUntil(t, "a kept part's neighbour is collected", func() bool { return neighbour.Value() == nil })
		runtime.KeepAlive(part)
	}
}

func TestOtherUseOfARequestTypeCannotStopAMessageScope(t *testing.T) {
	twoRequests := func(method string) func(*rig) {
		return func(g *rig) {
			stream, err := g.conn.NewStream(g.Context(), &grpc.StreamDesc{ClientStreams: true}, method)
			g.must(err)
			// Older versions of gRPC answer the first request, and ignore the second.
			_, _, _ = stream.SendMsg(newTree(1)), stream.SendMsg(newTree(2)), stream.RecvMsg(new(blob))
		}
	}
	for name, use := range map[string]func(*rig){
		"two requests in a unary call":      twoRequests(callMethod),
		"two requests in an unnamed stream": twoRequests(testpb.Blobs_Download_FullMethodName),
		"a reply through the Recycler's codec": func(g *rig) {
			_, err := g.Other(g.Context(), new(blob), grpc.ForceCodecV2(g.r.Codec()))
			g.must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := (&rig{T: t, r: rebuf.New(rebuf.WithMessageScopes(callMethod))}).start(handlers{
				call:     func(context.Context, *blob) (*blob, error) { return newTree(1), nil },
				download: sendBlobs(0),
			})
			g.pauseCollector() // which could take the record of what the last request borrows
			giveUp := g.awaitRequestForever()
			use(g)
			giveUp()
			g.awaitEnded(2)
			before := g.stats(callMethod).LiftedBytes
			g.call(t.Context(), newTree(3))
			if g.stats(callMethod).LiftedBytes == before {
				t.Error("the next request borrowed nothing")
			}
		})
	}
}

func TestUnlinkedMethodBorrowsFromItsSecondRequest(t *testing.T) {
	const name = "/hand.Written/Call"
	for _, opt := range []rebuf.Option{rebuf.WithScopes(name), rebuf.WithMessageScopes(name)} {
		desc := testpb.Blobs_ServiceDesc
		desc.ServiceName = "hand.Written"
		desc.Methods = []grpc.MethodDesc{{MethodName: "Call", Handler: func(
			_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor,
		) (any, error) {
			req := new(blob)
			if err := decode(req); err != nil {
				return nil, err
			}
			answer := func(context.Context, any) (any, error) { return new(blob), nil }
			return intercept(ctx, req, &grpc.UnaryServerInfo{FullMethod: name}, answer)
		}}}
		g := (&rig{T: t, r: rebuf.New(opt), desc: &desc}).start(handlers{})
		for _, borrows := range []bool{false, true} {
			g.must(g.conn.Invoke(t.Context(), name, newBlob(1, payloadSize), new(blob)))
			if lifted := g.r.Stats().Methods[name].LiftedBytes; (lifted > 0) != borrows {
				t.Errorf("%d bytes were borrowed; want some: %t", lifted, borrows)
			}
		}
	}
}

// awaitRequestForever starts a call of callMethod that never sends its request.
func (g *rig) awaitRequestForever() (giveUp func()) {
	g.Helper()
	ctx, giveUp := context.WithCancel(g.Context())
	_, err := g.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, callMethod)
	g.must(err)
	testutil.Eventually(g, "the call has begun", func() bool { return g.ends.begun.Load() > 0 })
	return giveUp
}

func TestPayloadScopesLendNoStructs(t *testing.T) {
	kept := make(chan *blob, 3)
	g := newRig(t).start(handlers{chat: func(stream chatStream) error {
		return each(stream, func(b *blob) error {
			kept <- b
			return stream.Send(b)
		})
	}})
	ctx, scope := g.r.NewScope(g.Context())
	stream := g.chat(ctx)
	replies := []*blob{g.exchange(stream, newTree(0)), g.exchange(stream, newTree(1)), g.exchange(stream, newTree(2))}
	g.finish(stream)
	scope.Close()
	g.checkTree("a message of small parts", append(replies, <-kept, <-kept, <-kept)...)
}

func TestMessageScopesObeyTheKillSwitch(t *testing.T) {
	for _, methods := range [][]string{nil, {callMethod}} {
		kept := make(chan *blob, 1)
		g := newRig(t, wholeMessages).start(handlers{call: func(_ context.Context, req *blob) (*blob, error) {
			kept <- req
			return req, nil
		}})
		g.must(g.r.Disable(methods...))
		ctx, scope := g.r.NewScope(g.Context())
		reply := g.call(ctx, newTree(1))
		scope.Close()
		g.awaitEnded(1)
		g.checkTree("a message with the switch off", reply, <-kept)
		if got := g.stats(callMethod); got.RecycledBytes != 0 {
			t.Errorf("Disable(%q): stats = %+v, want nothing recycled", methods, got)
		}
	}
}

// decodeAndClose has r decode data into a scope that then ends.
func decodeAndClose(t *testing.T, r *rebuf.Recycler, data []byte) {
	t.Helper()
	_, scope := r.NewScope(context.Background())
	defer scope.Close()
	if err := scope.Unmarshal(data, new(blob)); err != nil {
		t.Fatal(err)
	}
}

func TestWholeMessagesMakeLittleGarbage(t *testing.T) {
	testutil.SkipAllocationTest(t)
	r := rebuf.New()
	data, _ := proto.Marshal(newTree(1))
	decode := func() { decodeAndClose(t, r, data) }
	if bytes := testutil.BytesPerRun(20, decode); bytes > len(data)/2 {
		t.Errorf("%d bytes allocated for %d on the wire", bytes, len(data))
	}
	if allocs := testing.AllocsPerRun(20, decode); allocs > 15 {
		t.Errorf("%v allocations for %d messages", allocs, 2*treeParts)
	}
}

func TestSlabsCountAgainstThePoolAndGiveWay(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	data, _ := proto.Marshal(newTree(1))
	idleWith := func(opts ...pool.Option) (*rebuf.Recycler, int64) {
		p, _ := pool.New(opts...)
		r := rebuf.New(rebuf.WithPool(p))
		decodeAndClose(t, r, data)
		return r, r.Stats().IdleSlabBytes
	}
	if _, idle := idleWith(pool.WithMaxIdle(len(data))); idle != 0 {
		t.Errorf("%d bytes of slabs are idle, over a budget of %d", idle, len(data))
	}
	r, idle := idleWith()
	if idle < int64(len(data)) {
		t.Fatalf("only %d bytes of slabs are idle", idle)
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 20))
	for range 3 {
		testutil.RunFinalizers(t)
	}
	testutil.Eventually(t, "slabs give way to the limit", func() bool { return r.Stats().IdleSlabBytes == 0 })
}

func TestSlabsDrain(t *testing.T) {
	data, _ := proto.Marshal(newTree(1))
	synctest.Test(t, func(t *testing.T) {
		r := rebuf.New()
		decodeAndClose(t, r, data)
		before := r.Stats().IdleSlabBytes
		<-time.After(21 * time.Second)
		if after := r.Stats().IdleSlabBytes; before == 0 || after != 0 {
			t.Errorf("%d bytes of slabs were idle, and %d are after 20 seconds", before, after)
		}
	})
}

func TestHostileMessagesCostAtMostTwiceTheLibrary(t *testing.T) {
	testutil.SkipAllocationTest(t)
	const emptyPart, id, unknown = "\x22\x00", "\x08\x01", "\xf8\x7f\x01"
	oneKey := string(protowire.AppendString([]byte{0x0a}, string(protowire.AppendString([]byte{0x2a}, strings.Repeat("\x0a\x00", 900)))))
	for name, test := range map[string]struct {
		message     proto.Message
		start, unit string
	}{
		"empty parts":                   {new(blob), "", emptyPart},
		"a list that keeps stopping":    {new(blob), "", emptyPart + id},
		"unknown fields":                {new(blob), "", unknown + id},
		"lists of one":                  {new(blob), "", "\x22\x02" + emptyPart},
		"one string, repeated":          {new(blob), "", "\x1a\x03abc"},
		"a list that starts badly":      {new(blob), "\x22\x01\xff", emptyPart},
		"maps that repeat one key":      {new(structpb.ListValue), "", oneKey},
		"a oneof that keeps on turning": {new(structpb.Value), "", "\x2a\x00\x32\x00"},
	} {
		body := []byte(test.start + strings.Repeat(test.unit, 200_000/len(test.unit)))
		for _, data := range [][]byte{body, append(slices.Clip(body), 0xff)} {
			stock := testutil.BytesPerRun(1, func() { _ = proto.Unmarshal(data, test.message) })
			ours := testutil.BytesPerRun(1, func() {
				_, scope := rebuf.New().NewScope(t.Context()) // with no slabs to reuse
				defer scope.Close()
				_ = scope.Unmarshal(data, test.message)
			})
			// This allows for a copy of the input, which gRPC's codec makes too, and the slabs' last chunks.
			if ours > 2*(stock+len(data))+256<<10 {
				t.Errorf("%s, in %d bytes: %d allocated, against the library's %d", name, len(data), ours, stock)
			}
		}
	}
}

func TestUnmarshalLendsForAsLongAsAlloc(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	tree := newTree(1)
	tree.Parts[3].Data = testutil.Pattern(3, payloadSize)
	decode := func(scope *rebuf.Scope) *blob {
		data, _ := proto.Marshal(tree)
		got := newTree(2)
		g.must(scope.Unmarshal(data, got))
		clear(data)
		return got
	}
	_, scope := g.r.NewScope(g.Context())
	lent, kept := decode(scope), decode(scope)
	loan := scope.Keep(kept)
	if at := address.OfBytes(lent.GetParts()[3].GetData()); at%64 != 0 {
		t.Errorf("a payload is at %#x", at)
	}
	if scope.Unmarshal([]byte{0xff}, new(blob)) == nil {
		t.Error("bad input is accepted")
	}
	g.reuseSlabs()
	if !proto.Equal(lent, tree) {
		t.Error("a message changed before its scope ended")
	}
	scope.Close()
	others := []*blob{kept, decode(scope), decode(nil)}
	g.reuseSlabs()
	testutil.Churn(g.pool)
	for i, got := range others {
		if !proto.Equal(got, tree) {
			t.Errorf("message %d, which is not borrowed from the scope, changed", i)
		}
	}
	loan.Release()
	g.awaitBorrowed(0)
}

func TestAppendingToAWholeMessageChangesNothingElse(t *testing.T) {
	_, scope := rebuf.New().NewScope(t.Context())
	defer scope.Close()
	data, _ := proto.Marshal(newTree(1))
	got, want := new(blob), newTree(1)
	if err := scope.Unmarshal(data, got); err != nil {
		t.Fatal(err)
	}
	for _, tree := range []*blob{got, want} {
		for _, part := range tree.GetParts() {
			part.Data = append(part.Data, make([]byte, 100)...)
			part.Data[len(part.Data)-1] = 1
			part.Parts = append(part.Parts, &blob{Id: -1})
		}
	}
	if !proto.Equal(got, want) {
		t.Error("one field's append reached another")
	}
}

func TestUnmarshalInAnUnscopedHandlerLendsNothing(t *testing.T) {
	g := newRig(t)
	g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
		_, scope := g.r.NewScope(ctx)
		data, _ := proto.Marshal(newTree(1))
		response := new(blob)
		err := scope.Unmarshal(data, response)
		scope.Close()
		g.reuseSlabs()
		return response, err
	}})
	reply, err := g.Other(g.Context(), new(blob))
	g.must(err)
	if !proto.Equal(reply, newTree(1)) {
		t.Error("the response expired before it was sent")
	}
}
