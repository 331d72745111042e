package rebuftest_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebuftest"
)

func blob(id int64) *testpb.Blob { return &testpb.Blob{Id: id, Data: testutil.Pattern(int(id), size)} }

func wantIntact(t testing.TB, got *testpb.Blob) {
	t.Helper()
	if !bytes.Equal(got.GetData(), blob(got.GetId()).Data) {
		t.Errorf("blob %d has the wrong bytes", got.GetId())
	}
}

// endless is a source that never runs out.
type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

// correctService borrows in every way that there is. Download never ends.
func correctService(t testing.TB, r *rebuf.Recycler) handlers {
	return handlers{
		call: func(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
			wantIntact(t, req)
			scope, reply := rebuf.ScopeFrom(ctx), &testpb.Blob{Id: req.Id, Data: req.Data}
			switch req.Id % 4 {
			case 1:
				reply.Data = scope.Alloc(size)
				copy(reply.Data, req.Data)
			case 2:
				buf, err := r.ReadAll(bytes.NewReader(req.Data), 0)
				if err != nil {
					return nil, err
				}
				reply.Data = scope.Hold(buf)
			case 3:
				reply.Data = scope.Hold(r.Wrap(bytes.Clone(req.Data), nil))
			}
			if req.Note != "" {
				return nil, status.Error(codes.Aborted, req.Note)
			}
			return reply, nil
		},
		upload: func(stream uploadStream) error {
			var last *testpb.Blob
			for {
				next, err := stream.Recv()
				if err != nil {
					return errors.Join(unlessEOF(err), stream.SendAndClose(last))
				}
				wantIntact(t, next)
				last = next
			}
		},
		download: func(_ *testpb.Blob, stream downloadStream) error {
			for chunk, err := range r.Chunks(endless{}, size) {
				if err = errors.Join(err, stream.Send(&testpb.Blob{Data: chunk})); err != nil {
					return err
				}
			}
			return nil
		},
		chat: func(stream chatStream) error {
			for reused := new(testpb.Blob); ; {
				if err := stream.RecvMsg(reused); err != nil {
					return unlessEOF(err)
				}
				if err := stream.Send(reused); err != nil {
					return err
				}
			}
		},
	}
}

func callEveryKind(t *testing.T, r *rebuf.Recycler, client testpb.BlobsClient) {
	ctx, scope := r.NewScope(t.Context())
	defer scope.Close()
	upload, err := client.Upload(ctx)
	must(t, err)
	chat, err := client.Chat(ctx)
	must(t, err)
	for id := range int64(8) {
		reply, err := client.Call(ctx, blob(id))
		must(t, err)
		defer wantIntact(t, reply)
		must(t, upload.Send(reply))
		must(t, chat.Send(reply))
		echo, err := chat.Recv()
		must(t, err)
		wantIntact(t, echo)

		unscoped, err := client.Other(ctx, echo)
		must(t, err)
		wantIntact(t, unscoped)
		echo.Note = "refused"
		if _, err := client.Call(ctx, echo); status.Code(err) != codes.Aborted {
			t.Errorf("Call: %v, want Aborted", err)
		}
	}
	must(t, chat.CloseSend())
	_, err = chat.Recv()
	must(t, unlessEOF(err))
	last, err := upload.CloseAndRecv()
	must(t, err)
	wantIntact(t, last)
}

func TestCorrectCalls(t *testing.T) {
	inBothModes(t, func(t *testing.T, newRecycler constructor) {
		for name, threshold := range map[string]int{"usual threshold": 4 << 10, "tiny threshold": 1} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				r := newRecycler(t, scoped, rebuf.WithPayloadThreshold(threshold))
				callEveryKind(t, r, connect(t, r, correctService(t, r)))
				if stats := r.Stats().Methods[testpb.Blobs_Call_FullMethodName]; stats.LiftedBytes == 0 || stats.ReferencedBytes == 0 {
					t.Errorf("nothing was borrowed, so nothing was checked: %+v", stats)
				}
			})
		}
	})
}

// Every kind of call is in flight, with frozen bytes queued, when the link breaks.
// The test ends without waiting for the handlers.
func TestInterruptedCalls(t *testing.T) {
	for name, interrupt := range map[string]func(*link, context.CancelFunc){
		"cancel":          func(_ *link, cancel context.CancelFunc) { cancel() },
		"stop":            func(l *link, _ context.CancelFunc) { l.server.Stop() },
		"close":           func(l *link, _ context.CancelFunc) { l.conn.Close() },
		"dead connection": func(l *link, _ context.CancelFunc) { (<-l.socket).Close() },
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, newRecycler constructor) {
				s := &subject{TB: t}
				r := newRecycler(s, scoped)
				service, entered := correctService(t, r), make(chan struct{})
				var handling sync.WaitGroup
				handling.Add(1)
				call := service.call
				service.call = func(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
					defer handling.Done()
					close(entered)
					<-ctx.Done()
					return call(ctx, req)
				}
				client := connect(s, r, service)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				ctx, scope := r.NewScope(ctx)

				download, err := client.Download(ctx, blob(0))
				must(t, err)
				upload, err := client.Upload(ctx)
				must(t, err)
				chat, err := client.Chat(ctx)
				must(t, err)
				var echo *testpb.Blob
				for id := range int64(3) {
					must(t, chat.Send(blob(id)))
					echo, err = chat.Recv()
					must(t, err)
					_, err = download.Recv()
					must(t, err)
				}
				must(t, upload.Send(&testpb.Blob{Data: scope.Hold(r.Wrap(blob(0).Data, nil))}))
				go func() {
					<-entered
					interrupt(client, cancel)
				}()
				if _, err := client.Call(ctx, blob(2)); err == nil {
					t.Error("the call survived")
				}
				scope.Close()
				wantIntact(t, echo)
				s.wantSilence()
				handling.Wait()
			})
		})
	}
}

// A Wrap's callback releases a Buffer, and only a collection will call it.
func TestReleaseThatWaitsForTheCollector(t *testing.T) {
	s := &subject{TB: t}
	r := rebuftest.New(s)
	outer := r.Wrap(make([]byte, size), r.NewBuffer(1).Release)
	_, err := r.Codec().Marshal(&testpb.Blob{Data: outer.Freeze()}) // never freed
	must(t, err)
	outer.Release()
	s.wantSilence()
}

// What was never released is the program's, to read and write, during the test
// and after it.
func TestKeptMemoryStaysValid(t *testing.T) {
	inBothModes(t, func(t *testing.T, newRecycler constructor) {
		s := &subject{TB: t}
		r := newRecycler(s, scoped)
		kept := make(chan *testpb.Blob, 10)
		client := connect(s, r, handlers{
			call: func(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
				kept <- req
				if req.Id == 1 {
					return nil, errors.New("failed")
				}
				rebuf.ScopeFrom(ctx).Abandon()
				return req, nil
			},
			upload: func(stream uploadStream) error {
				last, err := stream.Recv()
				kept <- last
				return errors.Join(err, stream.SendAndClose(new(testpb.Blob)))
			},
		})
		if _, err := client.Call(t.Context(), blob(1)); err == nil {
			t.Error("the call succeeded")
		}
		_, err := client.Call(t.Context(), blob(2))
		must(t, err)
		_, err = client.Other(t.Context(), blob(3))
		must(t, err)
		upload, err := client.Upload(t.Context())
		must(t, err)
		must(t, upload.Send(blob(4)))
		_, err = upload.CloseAndRecv()
		must(t, err)
		client.server.GracefulStop()

		ctx, scope := r.NewScope(t.Context())
		buf, err := r.ReadAll(bytes.NewReader(blob(5).Data), size)
		must(t, err)
		held := &testpb.Blob{Id: 5, Data: rebuf.ScopeFrom(ctx).Hold(buf)}
		scope.Abandon()
		scope.Close()

		blobs := []*testpb.Blob{<-kept, <-kept, <-kept, <-kept}
		for range 2 {
			runtime.GC()
			wantIntact(t, held)
			for _, b := range blobs {
				wantIntact(t, b)
				b.Id += 10
				copy(b.Data, blob(b.Id).Data)
			}
			s.wantSilence()
		}
	})
}
