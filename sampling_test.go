package rebuf_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// The sampler works by the clock, so these tests run on a fake one, and therefore
// on connections in memory.

const samplingSize = 8000

func ExampleWithSampling() {
	r := rebuf.New(rebuf.WithSampling(1000, func(fault rebuf.Fault) {
		log.Printf("%s in %q, released at:\n%s", fault.Kind, fault.Method, fault.ReleaseStack)
	}))

	// The program is the same, whether or not a buffer is one of those checked.
	buf := r.NewBuffer(8 << 10)
	defer buf.Release()
	fmt.Println(buf.Len())
	// Output: 8192
}

// A samplingRig is a Recycler that samples everything, with its faults.
type samplingRig struct {
	*rebuf.Recycler
	t      *testing.T
	mu     sync.Mutex
	faults []rebuf.Fault
}

func samplingRun(t *testing.T, test func(*testing.T, *samplingRig)) {
	samplingRunWith(t, test, rebuf.WithScopes(callMethod, chatMethod))
}

func samplingRunWith(t *testing.T, test func(*testing.T, *samplingRig), opts ...rebuf.Option) {
	synctest.Test(t, func(t *testing.T) {
		rig := &samplingRig{t: t}
		rig.Recycler = rebuf.New(append(opts,
			rebuf.WithSampling(1, func(f rebuf.Fault) {
				rig.mu.Lock()
				defer rig.mu.Unlock()
				rig.faults = append(rig.faults, f)
			}))...)
		test(t, rig)
	})
}

// samplingWait lets time and collections pass until every sample has been judged.
func samplingWait() {
	for range 2 {
		<-time.After(16 * time.Second)
		for range 3 {
			runtime.GC()
		}
	}
	<-time.After(6 * time.Second)
	synctest.Wait()
}

func (r *samplingRig) want(kinds ...rebuf.FaultKind) []rebuf.Fault {
	r.t.Helper()
	samplingWait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.EqualFunc(r.faults, kinds, func(f rebuf.Fault, kind rebuf.FaultKind) bool { return f.Kind == kind }) {
		r.t.Fatalf("faults = %+v, want %v", r.faults, kinds)
	}
	return r.faults
}

type samplingService struct {
	testpb.UnimplementedBlobsServer
	call func(context.Context, *testpb.Blob) *testpb.Blob
	chat func(testpb.Blobs_ChatServer) error
}

func (s samplingService) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	return s.call(ctx, req), nil
}

func (s samplingService) Chat(stream testpb.Blobs_ChatServer) error { return s.chat(stream) }

func (r *samplingRig) connect(service testpb.BlobsServer, opts ...grpc.ServerOption) testpb.BlobsClient {
	listener := bufconn.Listen(1 << 20)
	server := grpc.NewServer(append(opts, r.ServerOptions()...)...)
	testpb.RegisterBlobsServer(server, service)
	go func() { _ = server.Serve(listener) }() // Stop ends it
	r.t.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:///memory", append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))...)
	r.must(err)
	r.t.Cleanup(func() { conn.Close() })
	return testpb.NewBlobsClient(conn)
}

func (r *samplingRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func samplingBlob(id int) *testpb.Blob {
	return &testpb.Blob{Id: int64(id), Data: testutil.Pattern(id, samplingSize)}
}

func samplingWriteLate(r *rebuf.Recycler) {
	buf := r.NewBuffer(samplingSize)
	data := buf.Bytes()
	buf.Release()
	data[samplingSize-1]++
}

func captureLog(t *testing.T) *bytes.Buffer {
	logger, output, flags := slog.Default(), log.Writer(), log.Flags()
	t.Cleanup(func() {
		slog.SetDefault(logger)
		log.SetOutput(output)
		log.SetFlags(flags)
	})
	var logged bytes.Buffer
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	return &logged
}

func TestSamplingFindsLateWrite(t *testing.T) {
	samplingRun(t, func(t *testing.T, r *samplingRig) {
		for range 5 { // one site, so one report
			samplingWriteLate(r.Recycler)
		}
		fault := r.want(rebuf.FaultWriteAfterRelease)[0]
		if !strings.Contains(fault.AllocationStack, "NewBuffer") || !strings.Contains(fault.ReleaseStack, "Buffer.Release") || !strings.Contains(fault.ReleaseStack, "samplingWriteLate") {
			t.Errorf("the stacks do not show the culprit: %+v", fault)
		}
	})
}

func TestSamplingFindsFrozenWrite(t *testing.T) {
	samplingRun(t, func(_ *testing.T, r *samplingRig) {
		buf := r.NewBuffer(samplingSize)
		buf.Freeze()[0]++
		buf.Release()
		r.want(rebuf.FaultWriteAfterFreeze)
	})
}

func TestSamplingFindsCachedRequest(t *testing.T) {
	samplingRun(t, func(t *testing.T, r *samplingRig) {
		cache := make(chan []byte, 1)
		_, err := r.connect(samplingService{call: func(_ context.Context, req *testpb.Blob) *testpb.Blob {
			cache <- req.Data[100:200]
			return new(testpb.Blob)
		}}).Call(t.Context(), samplingBlob(1))
		r.must(err)
		if fault := r.want(rebuf.FaultKeptAfterRelease)[0]; fault.Method != testpb.Blobs_Call_FullMethodName {
			t.Errorf("method = %q", fault.Method)
		}
		r.want(rebuf.FaultKeptAfterRelease) // and not again
		if !bytes.Equal(<-cache, samplingBlob(1).Data[100:200]) {
			t.Error("sampling changed what a late reader sees")
		}
	})
}

func TestSamplingFindsHoardedStream(t *testing.T) {
	samplingRun(t, func(t *testing.T, r *samplingRig) {
		stream, err := r.connect(samplingService{chat: func(stream testpb.Blobs_ChatServer) error {
			var hoard [][]byte
			for {
				blob, err := stream.Recv()
				if err != nil {
					return fmt.Errorf("after %d messages: %w", len(slices.Concat(hoard...))/samplingSize, err)
				}
				hoard = append(hoard, blob.Data)
			}
		}}).Chat(t.Context())
		r.must(err)
		for id := range 2*runtime.NumGoroutine() + 50 {
			r.must(stream.Send(samplingBlob(id)))
		}
		r.want(rebuf.FaultKeptAfterRelease)
	})
}

// Each goroutine here goes idle while it refers to bytes that were released, and
// that it will never read.
func TestSamplingExcusesDeadSlices(t *testing.T) {
	samplingRun(t, func(t *testing.T, r *samplingRig) {
		client := r.connect(samplingService{
			call: func(_ context.Context, req *testpb.Blob) *testpb.Blob { return req },
			chat: func(stream testpb.Blobs_ChatServer) error {
				var first, previous, current *testpb.Blob
				for reused := new(testpb.Blob); ; {
					next, err := stream.Recv()
					if err != nil {
						return fmt.Errorf("ids %d, %d and %d: %w", first.GetId(), previous.GetId(), reused.Id, err)
					}
					if previous, current = current, next; first == nil {
						first = next
					}
					for reused.Data, err = range r.Chunks(bytes.NewReader(next.Data), samplingSize) {
						if err = errors.Join(err, stream.Send(reused)); err != nil {
							return err
						}
					}
				}
			},
		})
		for range 20 {
			go func() {
				reply := new(testpb.Blob)
				ctx, scope := r.NewScope(t.Context())
				stream, err := client.Chat(ctx)
				for id := 0; id < 5 && err == nil; id++ {
					err = errors.Join(stream.Send(samplingBlob(id)), stream.RecvMsg(reply))
				}
				unary, callErr := client.Call(ctx, reply)
				if err = errors.Join(err, callErr); err != nil {
					t.Error(err)
				}
				scope.Close()
				<-t.Context().Done()
				runtime.KeepAlive(unary)
			}()
		}
		r.want()
		r.want()
	})
}

func TestSamplingExcusesWhatMayBeKept(t *testing.T) {
	samplingRun(t, func(t *testing.T, r *samplingRig) {
		var pooled sync.Pool
		abandoned, copies := make(chan []byte, 1), make(chan []byte, 9)
		client := r.connect(samplingService{call: func(ctx context.Context, req *testpb.Blob) *testpb.Blob {
			switch scope := rebuf.ScopeFrom(ctx); req.Id {
			case 0:
				scope.Abandon()
				abandoned <- req.Data
			case 1:
				pooled.Put(req)
			case 3:
				scope.Keep(req).Release()
				copies <- req.Data // as a worker's dead variable would
			case 2:
				// The runtime would put these in one batch with their copies.
				for range cap(copies) - 1 {
					copies <- bytes.Clone(scope.Hold(r.NewBuffer(3)))
				}
			}
			return new(testpb.Blob)
		}})
		for id := range 4 {
			_, err := client.Call(t.Context(), samplingBlob(id))
			r.must(err)
		}
		synctest.Wait()
		kept := <-abandoned
		kept[0]++
		r.want()
		runtime.KeepAlive(kept)
		runtime.KeepAlive(&pooled)
	})
}

func TestSamplingLeavesSmallAllocsAlone(t *testing.T) {
	r := rebuf.New(rebuf.WithSampling(1<<30, nil))
	_, scope := r.NewScope(t.Context())
	defer scope.Close()
	if scope.Alloc(100); r.Stats().BorrowedBytes != 0 {
		t.Error("sampling made a scope recycle what it otherwise would not")
	}
}

func TestSamplingRate(t *testing.T) {
	const buffers, oneIn = 10_000, 20
	r := rebuf.New(rebuf.WithSampling(oneIn, nil))
	sampled := 0
	for range buffers {
		buf := r.NewBuffer(100)
		if r.Stats().BorrowedBytes == 0 { // a sample is not the pool's
			sampled++
		}
		buf.Release()
	}
	if expected := buffers / oneIn; sampled < expected*2/3 || sampled > expected*4/3 { // seven standard deviations
		t.Errorf("%d of %d were sampled, want about %d", sampled, buffers, expected)
	}
}

func TestSamplingIsBoundedAndDrains(t *testing.T) {
	samplingRun(t, func(t *testing.T, r *samplingRig) {
		before := testutil.LiveHeap()
		buffers := make([]rebuf.Buffer, 60)
		for i := range buffers {
			buffers[i] = r.NewBuffer(1 << 20)
		}
		for _, buf := range buffers {
			buf.Release()
		}
		if held := testutil.LiveHeap() - before; held > 36<<20 {
			t.Errorf("%d bytes are in quarantine", held)
		}
		r.want()
		if held := testutil.LiveHeap() - before; held > 2<<20 {
			t.Errorf("%d bytes are left once traffic has stopped", held)
		}
		samplingWriteLate(r.Recycler)
		r.want(rebuf.FaultWriteAfterRelease)
	})
}

func TestSamplingGoesWithItsRecycler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock stands still, so nothing drains
		before, goroutines := testutil.LiveHeap(), runtime.NumGoroutine()
		rebuf.New(rebuf.WithSampling(1, nil)).NewBuffer(16 << 20).Release()
		if held := testutil.LiveHeap() - before; held > 2<<20 || runtime.NumGoroutine() > goroutines {
			t.Errorf("%d bytes and %d goroutines are left", held, runtime.NumGoroutine()-goroutines)
		}
	})
}

func TestSamplingReportMayDoAnything(t *testing.T) {
	logged := captureLog(t)
	synctest.Test(t, func(t *testing.T) {
		var r *rebuf.Recycler
		var scope *rebuf.Scope
		reported := make(chan struct{}, 2)
		r = rebuf.New(rebuf.WithSampling(1, func(rebuf.Fault) {
			scope.Close() // would deadlock under the scope's lock
			r.NewBuffer(samplingSize).Release()
			reported <- struct{}{}
			panic("in the callback")
		}))
		_, scope = r.NewScope(t.Context())
		scope.Hold(r.NewBuffer(samplingSize))[0]++
		scope.Close()
		samplingWait()
		samplingWriteLate(r)
		samplingWait()
		if len(reported) != 2 || strings.Count(logged.String(), "in the callback") != 2 {
			t.Errorf("%d reports, want 2 and their panics in the log:\n%s", len(reported), logged)
		}
	})
}

func TestSamplingLogsByDefault(t *testing.T) {
	logged := captureLog(t)
	synctest.Test(t, func(*testing.T) {
		r := rebuf.New(rebuf.WithSampling(1, nil))
		samplingWriteLate(r)
		samplingWait()
		runtime.KeepAlive(r)
	})
	if text := logged.String(); !strings.Contains(text, "kind=write_after_release") || !strings.Contains(text, "samplingWriteLate") {
		t.Errorf("logged %q", text)
	}
}

func TestSamplingRejectsBadRate(t *testing.T) {
	testutil.WantPanic(t, "one in 0 is not positive", func() { rebuf.WithSampling(0, nil) })
}

func TestSamplingFindsKeptPartsOfWholeMessages(t *testing.T) {
	for name, test := range map[string]struct {
		keep   func(*blob) any
		faults []rebuf.FaultKind
	}{
		"a sub-message": {func(b *blob) any { return b.GetParts()[5].GetParts()[0] }, []rebuf.FaultKind{rebuf.FaultKeptAfterRelease}},
		"a slice":       {func(b *blob) any { return b.GetParts()[5].GetParts() }, []rebuf.FaultKind{rebuf.FaultKeptAfterRelease}},
		"small bytes":   {func(b *blob) any { return b.GetParts()[5].GetData() }, []rebuf.FaultKind{rebuf.FaultKeptAfterRelease}},
		"a string":      {func(b *blob) any { return b.GetParts()[5].GetNote() }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			samplingRunWith(t, func(t *testing.T, r *samplingRig) {
				cache := make(chan any, 1)
				_, err := r.connect(samplingService{call: func(_ context.Context, req *blob) *blob {
					cache <- test.keep(req)
					return new(blob)
				}}).Call(t.Context(), newTree(1))
				r.must(err)
				for _, fault := range r.want(test.faults...) {
					if fault.Method != callMethod {
						t.Errorf("method = %q", fault.Method)
					}
				}
				runtime.KeepAlive(<-cache)
			}, rebuf.WithMessageScopes(callMethod))
		})
	}
}

func TestSamplingFindsKeptValuesThatWereBuiltInAScope(t *testing.T) {
	for name, test := range map[string]struct {
		keep   func(*rebuf.Scope) any
		faults []rebuf.FaultKind
	}{
		"NewIn":    {func(s *rebuf.Scope) any { return rebuf.NewIn[blob](s) }, []rebuf.FaultKind{rebuf.FaultKeptAfterRelease}},
		"MakeIn":   {func(s *rebuf.Scope) any { return rebuf.MakeIn[int](s, 10) }, []rebuf.FaultKind{rebuf.FaultKeptAfterRelease}},
		"CloneIn":  {func(s *rebuf.Scope) any { return rebuf.CloneIn(s, newTree(1)).GetParts() }, []rebuf.FaultKind{rebuf.FaultKeptAfterRelease}},
		"a string": {func(s *rebuf.Scope) any { return rebuf.CloneIn(s, newTree(1)).GetParts()[5].GetNote() }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			samplingRun(t, func(t *testing.T, r *samplingRig) {
				cache := make(chan any, 1)
				_, err := r.connect(samplingService{call: func(ctx context.Context, _ *blob) *blob {
					cache <- test.keep(rebuf.ScopeFrom(ctx))
					return new(blob)
				}}).Call(t.Context(), new(blob))
				r.must(err)
				r.want(test.faults...)
				runtime.KeepAlive(<-cache)
			})
		})
	}
}
