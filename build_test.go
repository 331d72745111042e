package rebuf_test

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// buildReply returns count intact parts, all in the scope's memory.
func buildReply(s *rebuf.Scope, id, count int) *blob {
	reply := rebuf.NewIn[blob](s)
	reply.Parts = rebuf.MakeIn[*blob](s, count)
	for i := range reply.Parts {
		part := rebuf.NewIn[blob](s)
		part.Id, part.Data = int64(id+i), rebuf.MakeIn[byte](s, 1+i*i*13%payloadSize)
		copy(part.Data, testutil.Pattern(id+i, len(part.Data)))
		reply.Parts[i] = part
	}
	return reply
}

func TestLifetimeBuiltResponse(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.pauseCollector()
		g.start(handlers{call: func(ctx context.Context, req *blob) (*blob, error) {
			return buildReply(rebuf.ScopeFrom(ctx), int(req.GetId()), 50), nil
		}})
		var callers sync.WaitGroup
		for id := range 8 {
			callers.Go(func() {
				reply, err := g.Call(g.Context(), &blob{Id: int64(100 * id)})
				if err != nil || len(reply.GetParts()) != 50 || reply.GetParts()[0].GetId() != int64(100*id) {
					g.Errorf("call %d got %d parts (%v)", id, len(reply.GetParts()), err)
				}
				g.check("a built response", reply.GetParts()...)
			})
		}
		callers.Wait()
		g.awaitBorrowed(0)
		if got := g.stats(callMethod); got.RecycledBytes == 0 || got.Abandoned != (rebuf.AbandonStats{}) {
			g.Errorf("stats = %+v, want every call recycled", got)
		}
	})
}

func TestLifetimeStreamBuildsEachMessageInItsOwnScope(t *testing.T) {
	inEachSetup(t, func(g *rig) {
		g.start(handlers{download: func(_ *blob, stream downloadStream) error {
			for id := range 20 {
				_, scope := g.r.NewScope(stream.Context())
				err := stream.Send(buildReply(scope, 100*id, 50))
				scope.Close()
				if testutil.Churn(g.pool); err != nil {
					return err
				}
			}
			return nil
		}})
		g.download(g.Context(), func(b *blob) { g.check("a built message", b.GetParts()...) })
		g.collectBorrowed()
		if got := g.stats(downloadMethod); got.RecycledBytes == 0 {
			g.Errorf("stats = %+v, want the pages counted for the method", got)
		}
	})
}

func TestLifetimeRunawayHandlerKeepsWhatItBuilt(t *testing.T) {
	g := newRig(t)
	built, resume, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	g.before = append(g.before, grpc.ChainUnaryInterceptor(timeoutInterceptor(func(ctx context.Context) (context.Context, context.CancelFunc) {
		ctx, cancel := context.WithCancel(ctx)
		go func() { <-built; cancel() }()
		return ctx, cancel
	})))
	g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
		defer close(done)
		early := buildReply(rebuf.ScopeFrom(ctx), 1, 20)
		close(built)
		<-resume
		late := buildReply(rebuf.ScopeFrom(ctx), 2, 20)
		g.check("a runaway's values", slices.Concat(early.GetParts(), late.GetParts())...)
		return early, nil
	}})
	if _, err := g.Call(t.Context(), new(blob)); err == nil {
		t.Error("the call did not time out")
	}
	g.awaitEnded(1)
	_, other := g.r.NewScope(t.Context())
	buildReply(other, 500, 50)
	other.Close()
	close(resume)
	<-done
}

type mixed struct {
	flag   bool
	text   string
	next   *mixed
	values []float64
	lookup map[int]string
	any    fmt.Stringer
	tail   [3]byte
}

func TestBuiltValuesAreZeroAndApart(t *testing.T) {
	r := rebuf.New()
	for round := range 5 {
		_, scope := r.NewScope(t.Context())
		var workers sync.WaitGroup
		for worker := range 4 {
			workers.Go(func() {
				var values []*mixed
				for i := range 500 {
					v, odd, words := rebuf.NewIn[mixed](scope), rebuf.MakeIn[[3]byte](scope, 1+i%5), rebuf.MakeIn[float64](scope, i%7)
					if !reflect.ValueOf(*v).IsZero() || odd[len(odd)-1] != [3]byte{} || slices.Max(append(words, 0)) != 0 || cap(odd) != len(odd) {
						t.Errorf("round %d: memory shows an earlier value", round)
					}
					for j := range words {
						words[j] = float64(worker + 1)
					}
					odd[len(odd)-1] = [3]byte{1, 2, 3}
					*v = mixed{true, strconv.Itoa(worker*1000 + i), v, words, map[int]string{i: "x"}, new(blob), odd[len(odd)-1]}
					values = append(values, v)
				}
				runtime.GC() // the strings and maps are reachable only through the scope's memory
				for i, v := range values {
					if v.text != strconv.Itoa(worker*1000+i) || v.lookup[i] != "x" || i%7 > 0 && slices.Min(v.values) != float64(worker+1) {
						t.Errorf("round %d: value %d of worker %d is %+v", round, i, worker, v)
					}
				}
			})
		}
		workers.Wait()
		if r.Stats().BorrowedBytes == 0 {
			t.Error("the statistics show nothing borrowed")
		}
		scope.Close()
		if got := r.Stats().BorrowedBytes; got != 0 {
			t.Errorf("%d bytes are borrowed after Close", got)
		}
	}
}

func TestBuildingWithNoScopeGivesOrdinaryMemory(t *testing.T) {
	r := rebuf.New()
	_, ended := r.NewScope(t.Context())
	ended.Close()
	_, open := r.NewScope(t.Context())
	defer open.Close()
	for _, scope := range []*rebuf.Scope{nil, ended, open} {
		dynamic := dynamicpb.NewMessage(new(blob).ProtoReflect().Descriptor())
		if rebuf.NewIn[struct{}](scope) == nil || rebuf.MakeIn[int](scope, 0) == nil || rebuf.CloneIn(scope, (*blob)(nil)) != nil ||
			rebuf.CloneIn[proto.Message](scope, nil) != nil || rebuf.CloneIn(scope, dynamic) == dynamic {
			t.Error("an edge case differs from new, make or proto.Clone")
		}
		testutil.WantPanic(t, "out of range", func() { rebuf.MakeIn[int](scope, -1) })
		if scope != open && !intact(rebuf.CloneIn(scope, buildReply(scope, 1, 3)).GetParts()[2]) || r.Stats().BorrowedBytes != 0 {
			t.Error("the copy is wrong, or memory was borrowed")
		}
	}
}

func TestBuildingMakesNoGarbage(t *testing.T) {
	testutil.SkipAllocationTest(t)
	g := newRig(t)
	original := buildReply(nil, 1, 30)
	encoded := mustMarshal(g, original.GetParts()[3])
	allocated := testutil.WarmBytesPerRun(10, func() {
		_, scope := g.r.NewScope(t.Context())
		defer scope.Close()
		rebuf.CloneIn(scope, original)
		for range 1000 {
			g.must(scope.Unmarshal(encoded, rebuf.NewIn[blob](scope)))
		}
	})
	if library := proto.Size(original) + 1000*len(encoded); allocated > library/20 {
		t.Errorf("%d bytes allocated, where the library takes over %d", allocated, library)
	}
}

func TestManySmallMessagesShareAScopesMemory(t *testing.T) {
	testutil.SkipAllocationTest(t)
	testutil.Alone(t, func(t *testing.T) {
		g := newRig(t)
		encoded := mustMarshal(g, &blob{Note: "a name", Parts: []*blob{newBlob(1, 20), newBlob(2, 20), newBlob(3, 20), newBlob(4, 20)}})
		weigh := func(unmarshal func([]byte, proto.Message) error) int {
			before, all := testutil.LiveHeap(), make([]*blob, 10_000)
			for i := range all {
				all[i] = new(blob)
				g.must(unmarshal(encoded, all[i]))
			}
			defer runtime.KeepAlive(all)
			return testutil.LiveHeap() - before
		}
		_, scope := g.r.NewScope(t.Context())
		defer scope.Close()
		if library, ours := weigh(proto.Unmarshal), weigh(scope.Unmarshal); ours > library*13/10 {
			t.Errorf("the messages hold %d bytes, and the library's %d", ours, library)
		}
	})
}

func TestKeepOfOneMessageAmongMany(t *testing.T) {
	g := newRig(t)
	g.pauseCollector()
	decode := func(first int) (*rebuf.Scope, []*blob) {
		_, scope := g.r.NewScope(t.Context())
		all := make([]*blob, 3000)
		for i := range all { // first, so that a struct and its parts are in different arenas
			all[i] = rebuf.NewIn[blob](scope)
			if i%2 == 0 {
				all[i] = new(blob)
			}
		}
		for i := range all {
			g.must(scope.Unmarshal(mustMarshal(g, &blob{Parts: []*blob{newBlob(first+i, 100)}}), all[i]))
		}
		return scope, all
	}
	for _, index := range []int{1, 2, 1500, 2998, 2999} {
		scope, all := decode(0)
		loan := scope.Keep(all[index])
		scope.Close()
		other, _ := decode(10_000)
		if parts := all[index].GetParts(); len(parts) != 1 || parts[0].GetId() != int64(index) || !intact(parts[0]) {
			t.Errorf("message %d is now %v", index, all[index])
		}
		other.Close()
		loan.Release()
		g.awaitBorrowed(0)
	}
}

// The program drops each message, so only the scope could keep it alive.
func TestScopesBoundCountsAllThatItKeepsAlive(t *testing.T) {
	testutil.SkipAllocationTest(t)
	testutil.Alone(t, func(t *testing.T) {
		wordy := func() *blob { return &blob{Note: strings.Repeat("x", 1<<20), Data: make([]byte, 2<<10)} }
		g := newRig(t).start(handlers{call: func(context.Context, *blob) (*blob, error) { return wordy(), nil }})
		large := mustMarshal(g, wordy())
		small := mustMarshal(g, &testpb.Proto3{Child: &testpb.Proto3{Text: strings.Repeat("x", 10<<10)}})
		const children, extraChild = 5, 101
		extensions := bytes.Repeat(testutil.Field(children, testutil.Field(extraChild)), 15)
		for name, add := range map[string]func(context.Context, *rebuf.Scope){
			"replies":   func(ctx context.Context, _ *rebuf.Scope) { g.call(ctx, new(blob)) },
			"Unmarshal": func(_ context.Context, s *rebuf.Scope) { g.must(s.Unmarshal(large, new(blob))) },
			"small messages": func(_ context.Context, s *rebuf.Scope) {
				for range 100 {
					g.must(s.Unmarshal(small, new(testpb.Proto3)))
				}
			},
			"invalid messages": func(_ context.Context, s *rebuf.Scope) {
				for range 100 {
					if s.Unmarshal(append(small[:len(small):len(small)], 0x80), new(testpb.Proto3)) == nil {
						t.Fatal("a message that is cut short was decoded")
					}
				}
			},
			"extensions": func(_ context.Context, s *rebuf.Scope) {
				for range 500 {
					g.must(s.Unmarshal(extensions, new(testpb.Proto2)))
				}
			},
			"CloneIn": func(_ context.Context, s *rebuf.Scope) { rebuf.CloneIn(s, wordy()) },
			"MakeIn":  func(_ context.Context, s *rebuf.Scope) { rebuf.MakeIn[*blob](s, 1<<17) },
			"CloneIn with an extension": func(_ context.Context, s *rebuf.Scope) {
				extended := new(testpb.Proto2)
				proto.SetExtension(extended, testpb.E_ExtraData, make([]byte, 1<<20))
				rebuf.CloneIn(s, &testpb.Proto2{Child: extended})
			},
		} {
			ctx, scope := g.r.NewScope(t.Context())
			before, grown := testutil.LiveHeap(), 0
			for i := range 200 {
				add(ctx, scope)
				if i%25 == 24 { // a scope that passes its bound lets go of everything
					grown = max(grown, testutil.LiveHeap()-before)
				}
			}
			if grown > 85<<20 {
				t.Errorf("%s: the scope holds %d MiB", name, grown>>20)
			}
			scope.Close()
		}
	})
}

func TestLongExtensionsDoNotEndAScopeEarly(t *testing.T) {
	m := &testpb.Proto2{Data: make([]byte, 100<<10)}
	proto.SetExtension(m, testpb.E_ExtraData, make([]byte, 20<<10))
	g := newRig(t)
	row := mustMarshal(g, m)
	_, scope := g.r.NewScope(t.Context())
	defer scope.Close()
	const rows = 100
	for range rows {
		g.must(scope.Unmarshal(row, new(testpb.Proto2)))
	}
	if borrowed := g.r.Stats().BorrowedBytes; borrowed < rows*int64(len(m.GetData())) {
		t.Errorf("the scope has only %d bytes", borrowed)
	}
}

func TestScopeForEachRowOfAUnaryHandlerStaysInTheBound(t *testing.T) {
	testutil.SkipAllocationTest(t)
	testutil.Alone(t, func(t *testing.T) {
		g := newRig(t)
		row := mustMarshal(g, &testpb.Proto3{Child: new(testpb.Proto3), List: [][]byte{{1}}})
		g.start(handlers{call: func(ctx context.Context, _ *blob) (*blob, error) {
			for range 100_000 {
				_, scope := g.r.NewScope(ctx)
				g.must(scope.Unmarshal(row, new(testpb.Proto3)))
				scope.Close()
			}
			if live := testutil.LiveHeap(); live > 85<<20 {
				t.Errorf("the call holds %d MiB", live>>20)
			}
			return new(blob), nil
		}}).call(t.Context(), new(blob))
	})
}

func TestLoanOfOneSmallMessagePinsLittleOfTheOthersStrings(t *testing.T) {
	testutil.SkipAllocationTest(t)
	testutil.Alone(t, func(t *testing.T) {
		g := newRig(t)
		row := mustMarshal(g, &blob{Parts: []*blob{{Note: strings.Repeat("x", 8<<10)}}})
		_, scope := g.r.NewScope(t.Context())
		var m *blob
		for range 4000 {
			m = new(blob)
			g.must(scope.Unmarshal(row, m))
		}
		loan := scope.Keep(m)
		defer loan.Release()
		if scope.Close(); testutil.LiveHeap() > 8<<20 {
			t.Errorf("the Loan holds %d MiB", testutil.LiveHeap()>>20)
		}
	})
}

func TestScopeReusesMemoryForListsOfRisingLength(t *testing.T) {
	testutil.SkipAllocationTest(t)
	r := rebuf.New()
	const calls = 100
	perCall := testutil.WarmBytesPerRun(1, func() {
		for i := range calls {
			_, scope := r.NewScope(t.Context())
			rebuf.MakeIn[*blob](scope, 1000+200*i) // from 8 to 166 kB
			scope.Close()
		}
	}) / calls
	if perCall > 4<<10 {
		t.Errorf("%d bytes of garbage for each call", perCall)
	}
}

func TestKeptSmallMessageDoesNotHoldLargeValues(t *testing.T) {
	large := new(blob)
	for range 40_000 {
		large.Parts = append(large.Parts, newBlob(1, 100))
	}
	builders := map[string]func(*rebuf.Scope){
		"a list":  func(s *rebuf.Scope) { rebuf.MakeIn[int64](s, 1<<20) },
		"a clone": func(s *rebuf.Scope) { rebuf.CloneIn(s, large) },
	}
	for name, build := range builders {
		for _, sameScope := range []bool{false, true} {
			g := newRig(t)
			row := mustMarshal(g, newBlob(1, 100))
			before := testutil.LiveHeap()
			loans := make([]rebuf.Loan, 5)
			for i := range loans {
				_, earlier := g.r.NewScope(t.Context())
				build(earlier)
				earlier.Close()

				_, scope := g.r.NewScope(t.Context())
				small := new(blob)
				g.must(scope.Unmarshal(row, small))
				loans[i] = scope.Keep(small)
				if sameScope {
					build(scope)
				}
				scope.Close()
			}
			if held := (testutil.LiveHeap() - before - int(g.r.Stats().IdleSlabBytes)) / len(loans); held > 2<<20 {
				t.Errorf("with %s (in the same scope: %t), each Loan holds back %d MiB, want about 1 at most", name, sameScope, held>>20)
			}
			runtime.KeepAlive(loans)
		}
	}
}
