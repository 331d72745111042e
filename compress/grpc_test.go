package compress_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/compress/internal/compresstest"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// An echo answers Call from its scope's memory, and Chat from frozen buffers.
type echo struct {
	testpb.UnimplementedBlobsServer
	recycler *rebuf.Recycler
}

func (echo) Call(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
	data := rebuf.ScopeFrom(ctx).Alloc(len(req.Data))
	copy(data, req.Data)
	return &testpb.Blob{Id: req.Id, Data: data, Note: req.Note}, nil
}

func (e echo) Chat(stream testpb.Blobs_ChatServer) error {
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = sendFrozen(e.recycler, req.Data, stream.Send)
		}
		if err != nil {
			return err
		}
	}
}

func sendFrozen(r *rebuf.Recycler, data []byte, send func(*testpb.Blob) error) error {
	buf := r.NewBuffer(len(data))
	defer buf.Release()
	copy(buf.Bytes(), data)
	return send(&testpb.Blob{Data: buf.Freeze()})
}

func newScoped() *rebuf.Recycler {
	return rebuf.New(rebuf.WithScopes(testpb.Blobs_Call_FullMethodName, testpb.Blobs_Chat_FullMethodName))
}

// connect returns a client of an echo over loopback TCP, which compresses with
// the named format. Both ends use r, which may be nil.
func connect(t *testing.T, name string, r *rebuf.Recycler, opts ...grpc.ServerOption) testpb.BlobsClient {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	// Handlers read the registry, which the next test writes.
	server := grpc.NewServer(append(append(r.ServerOptions(), grpc.WaitForHandlers(true)), opts...)...)
	testpb.RegisterBlobsServer(server, echo{recycler: r})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), append(r.DialOptions(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.UseCompressor(name)))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return testpb.NewBlobsClient(conn)
}

func wantEcho(t *testing.T, client testpb.BlobsClient, r *rebuf.Recycler, data []byte, opts ...grpc.CallOption) {
	t.Helper()
	ctx, scope := r.NewScope(t.Context())
	defer scope.Close()
	if reply, err := client.Call(ctx, &testpb.Blob{Data: data}, opts...); err != nil || !bytes.Equal(reply.Data, data) {
		t.Errorf("Call with %d bytes: got %d, error %v", len(data), len(reply.GetData()), err)
	}
}

// openChat returns a function that sends frozen data and checks its echo.
func openChat(t *testing.T, client testpb.BlobsClient, r *rebuf.Recycler) func([]byte) {
	t.Helper()
	ctx, scope := r.NewScope(t.Context())
	t.Cleanup(scope.Close)
	stream, err := client.Chat(ctx)
	if err != nil {
		t.Fatal(err)
	}
	return func(data []byte) {
		if err := sendFrozen(r, data, stream.Send); err != nil {
			t.Error(err)
		}
		if reply, err := stream.Recv(); err != nil || !bytes.Equal(reply.Data, data) {
			t.Errorf("Chat with %d bytes: got %d, error %v", len(data), len(reply.GetData()), err)
		}
	}
}

func TestCallsUnderEachConfiguration(t *testing.T) {
	for name, r := range map[string]*rebuf.Recycler{"stock": nil, "options": rebuf.New(), "scopes": newScoped()} {
		t.Run(name, func(t *testing.T) {
			eachFormat(t, func(t *testing.T, c encoding.Compressor) {
				client := connect(t, c.Name(), r)
				var group sync.WaitGroup
				for worker := range 4 {
					chat := openChat(t, client, r)
					group.Go(func() {
						for _, size := range []int{0, 1, 5000, 33_000, 300 << 10, 100} {
							data := [2]func(int, int) []byte{compresstest.Text, testutil.Pattern}[worker%2](worker+size, size)
							wantEcho(t, client, r, data)
							chat(data)
						}
					})
				}
				group.Wait()
				// Without a limit, gRPC reads through other code.
				wantEcho(t, client, r, compresstest.Text(1, 1<<20), grpc.MaxCallRecvMsgSize(math.MaxInt))
			})
		})
	}
}

func TestScopedCallsAllocateUnderTwoPercent(t *testing.T) {
	testutil.SkipAllocationTest(t)
	const size = 1 << 20
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		r := newScoped()
		client := connect(t, c.Name(), r)
		chat := openChat(t, client, r)
		for kind, data := range map[string][]byte{"text": compresstest.Text(1, size), "random": testutil.Pattern(1, size)} {
			for method, roundTrip := range map[string]func(){
				"Call": func() { wantEcho(t, client, r, data) },
				"Chat": func() { chat(data) },
			} {
				// The pools grow whenever scheduling sets a new peak, which on a busy machine
				// goes on for a while. Garbage would show in every try.
				perMessage := size
				for try := 0; try < 100 && perMessage >= size/50; try++ {
					perMessage = testutil.BytesPerRun(3, roundTrip) / 2
				}
				t.Logf("%s of %s: %d bytes for each message", method, kind, perMessage)
				if perMessage >= size/50 {
					t.Error("that is over 2% of the payload")
				}
			}
		}
	})
}

func TestWrappedPayloadIsLetGo(t *testing.T) {
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		r, data, done := newScoped(), compresstest.Text(1, 200<<10), make(chan struct{})
		buf := r.Wrap(data, func() { close(done) })
		wantEcho(t, connect(t, c.Name(), r), r, buf.Freeze())
		buf.Release()
		<-done
	})
}

// A countingPool counts the buffers that are out.
type countingPool struct {
	mem.NopBufferPool
	gets, out atomic.Int64
}

func (p *countingPool) Get(n int) *[]byte {
	p.gets.Add(1)
	p.out.Add(1)
	return p.NopBufferPool.Get(n)
}

func (p *countingPool) Put(*[]byte) { p.out.Add(-1) }

func TestEveryFrameReturnsToThePool(t *testing.T) {
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		var pool countingPool
		client := connect(t, c.Name(), nil, experimental.BufferPool(&pool))
		wantEcho(t, client, nil, testutil.Pattern(1, 300<<10))
		wantEcho(t, client, nil, compresstest.Text(1, 300<<10))
		testutil.Eventually(t, "every buffer is back", func() bool { return pool.gets.Load() > 0 && pool.out.Load() == 0 })
	})
}

// A forger sends the message that it is given in place of the next one.
type forger struct {
	encoding.Compressor
	next atomic.Pointer[[]byte]
}

func registerForger(c encoding.Compressor) *forger {
	f := &forger{Compressor: c}
	encoding.RegisterCompressor(f)
	return f
}

func (f *forger) Compress(dst io.Writer) (io.WriteCloser, error) {
	if message := f.next.Swap(nil); message != nil {
		// gRPC would put one long write in a buffer of 1 MiB, which its pool has only some of the time.
		for piece := range slices.Chunk(*message, 16<<10) {
			if _, err := dst.Write(piece); err != nil {
				return nil, err
			}
		}
		dst = io.Discard
	}
	return f.Compressor.Compress(dst)
}

func (f *forger) call(t *testing.T, client testpb.BlobsClient, message []byte) error {
	f.next.Store(&message)
	_, err := client.Call(t.Context(), &testpb.Blob{Id: 1})
	return err
}

func TestCorruptMessageFailsOnlyItsCall(t *testing.T) {
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		forger, r := registerForger(c), newScoped()
		client := connect(t, c.Name(), r)
		data := compresstest.Text(1, 200<<10)
		message := compresstest.Compress(t, c, data)
		flipped := bytes.Clone(message)
		flipped[len(message)/2] ^= 1
		for _, corrupt := range [][]byte{message[:len(message)-3], flipped, []byte("not compressed at all")} {
			if err := forger.call(t, client, corrupt); status.Code(err) != codes.Internal || !strings.Contains(err.Error(), "rebuf/compress/"+c.Name()) {
				t.Errorf("error %v, want Internal from the compressor", err)
			}
			wantEcho(t, client, r, data)
		}
	})
}

func TestBombIsRefusedAtTheLimit(t *testing.T) {
	const limit = 256 << 10
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			c := f.fresh(t)
			unit := compresstest.Compress(t, c, make([]byte, 4<<20))
			bomb := bytes.Repeat(unit, limit/len(unit))
			forger := registerForger(c)
			client := connect(t, f.name, nil, grpc.MaxRecvMsgSize(limit))
			// A field's tag and length take four bytes.
			wantEcho(t, client, nil, make([]byte, limit-4))
			if _, err := client.Call(t.Context(), &testpb.Blob{Data: make([]byte, limit-3)}); status.Code(err) != codes.ResourceExhausted {
				t.Errorf("one byte over the limit: error %v", err)
			}
			testutil.LiveHeap() // empties gRPC's pools, so that every run measures the worst case
			allocated := compresstest.Allocated(func() {
				if err := forger.call(t, client, bomb); status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), "after decompression") {
					t.Errorf("bomb: error %v", err)
				}
			})
			t.Logf("refusing the bomb allocated %d bytes", allocated)
			if allocated > 12*limit {
				t.Errorf("want at most %d", 12*limit)
			}
			wantEcho(t, client, nil, samples[0])
		})
	}
}
