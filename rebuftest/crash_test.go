//go:build linux || darwin

package rebuftest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebuftest"
)

const childVariable = "REBUFTEST_TEST_CHILD"

// inChild runs program as the current test in a new process. It returns when that
// process and its monitor have both closed their output, as go test does.
func inChild(t *testing.T, program func(*testing.T), env ...string) (output string, passed bool) {
	t.Helper()
	if os.Getenv(childVariable) != "" {
		program(t)
		t.SkipNow()
	}
	t.Parallel()
	executable, err := os.Executable()
	must(t, err)
	child := exec.CommandContext(t.Context(), executable, "-test.v", "-test.timeout=1m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	child.Env = append(append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0"), env...)
	child.WaitDelay = 20 * time.Second
	var buf bytes.Buffer
	child.Stdout, child.Stderr = &buf, &buf
	err = child.Run()
	if child.ProcessState == nil || errors.Is(err, exec.ErrWaitDelay) {
		t.Fatalf("%v\n%s", err, &buf)
	}
	return buf.String(), err == nil
}

// wantCrash requires program to fail, with a report at the end of its output.
func wantCrash(t *testing.T, program func(*testing.T), parts ...string) {
	t.Helper()
	output, passed := inChild(t, program)
	_, report, found := strings.Cut(output, "\nrebuftest: "+t.Name()+": ")
	if passed || !found {
		t.Fatalf("want a failure and a report, got:\n%s", output)
	}
	wantInOrder(t, report, parts...)
	if strings.Contains(report, "runtime.sigpanic") || strings.Contains(report, "rebuftest.(*region)") || strings.Contains(report, "\ngoroutine ") {
		t.Errorf("the report is cluttered:\n%s", report)
	}
}

var (
	sink    byte
	nowhere *byte
)

//go:noinline
func readLate(data []byte) { sink = data[len(data)-1] }

//go:noinline
func writeLate(data []byte) { data[0]++ }

func TestCacheKeepsRequest(t *testing.T) {
	// Recovery is common in servers, and must not hide the fault.
	recovering := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (resp any, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("recovered: %v", cause)
			}
		}()
		return handler(ctx, req)
	}
	wantCrash(t, func(t *testing.T) {
		var cache sync.Map
		client := connect(t, rebuftest.New(t, scoped), handlers{call: func(_ context.Context, req *testpb.Blob) (*testpb.Blob, error) {
			if cached, hit := cache.LoadOrStore(req.Id, req.Data); hit {
				readLate(cached.([]byte))
			}
			return new(testpb.Blob), nil
		}}, grpc.ChainUnaryInterceptor(recovering))
		testutil.Eventually(t, "the first call's scope has ended", func() bool {
			_, _ = client.Call(t.Context(), &testpb.Blob{Data: make([]byte, size)}) // a recovered panic is an error
			return false
		})
	}, "use of 40000 bytes borrowed by /rebuf.test.Blobs/Call after their release",
		"Accessed at:", "readLate", "crash_test.go", "TestCacheKeepsRequest", "Released at:", "(*Call).End", "Allocated at:", "bytes.Clone")
}

func TestRecvLoopFeedsChannel(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		client := connect(t, rebuftest.New(t, scoped), handlers{upload: func(stream uploadStream) error {
			queue, consumed := make(chan []byte, 2), make(chan struct{})
			for blob, err := stream.Recv(); err == nil; blob, err = stream.Recv() {
				queue <- blob.Data
			}
			go func() { // the consumer has fallen behind
				readLate(<-queue)
				close(consumed)
			}()
			<-consumed
			return stream.SendAndClose(new(testpb.Blob))
		}})
		stream, err := client.Upload(t.Context())
		must(t, err)
		for range 2 {
			must(t, stream.Send(&testpb.Blob{Data: make([]byte, size)}))
		}
		_, err = stream.CloseAndRecv()
		must(t, err)
	}, "borrowed by /rebuf.test.Blobs/Upload after their release",
		"Accessed at:", "readLate", "created by", "Released at:", "RecvMsg", "TestRecvLoopFeedsChannel", "Allocated at:")
}

func TestReleaseBeforeUnaryReturn(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		r := rebuftest.New(t)
		_, err := connect(t, r, releasingEarly(r)).Call(t.Context(), new(testpb.Blob))
		must(t, err)
	}, "use of 40000 bytes after their release",
		"Accessed at:", "Marshal", "Released at:", "Buffer.Release", "releasingEarly", "_Blobs_Call_Handler", "Scope.Hold")
}

func TestReplyUsedAfterClose(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		r := rebuftest.New(t, scoped)
		client := connect(t, r, correctService(t, r))
		ctx, scope := r.NewScope(t.Context())
		reply, err := client.Call(ctx, blob(1))
		must(t, err)
		scope.Close()
		writeLate(reply.Data)
	}, "borrowed by /rebuf.test.Blobs/Call after their release", "Accessed at:", "writeLate", "Released at:", "(*Scope).Close", "TestReplyUsedAfterClose")
}

func TestWriteToFrozenIsTrapped(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		buf := rebuftest.New(t).NewBuffer(size)
		defer buf.Release()
		readLate(buf.Freeze())
		writeLate(buf.Freeze())
	}, "write to 40000 bytes after they were frozen", "Accessed at:", "writeLate", "Frozen at:", "Buffer.Freeze", "TestWriteToFrozenIsTrapped", "Allocated at:", "NewBuffer")
}

func TestSmallAllocIsTrapped(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		_, scope := rebuftest.New(t).NewScope(t.Context())
		data := scope.Alloc(3)
		scope.Close()
		readLate(data)
	}, "use of 3 bytes after their release", "readLate", "(*Scope).Close", "(*Scope).Alloc")
}

func TestFaultTurnedIntoPanic(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		r := rebuftest.New(t)
		debug.SetPanicOnFault(true)
		for chunk, err := range r.Chunks(bytes.NewReader(make([]byte, size)), size) {
			must(t, err)
			writeLate(chunk)
		}
	}, "after they were frozen", "Accessed at:", "writeLate", "Frozen at:", "Chunks")
}

// The ledger's slots and the heap's addresses have been reused by the time of the
// fault, and the report must still be about the right block of the right test.
func TestReportAfterChurn(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		other := rebuftest.New(renamed{t})
		for range 3 * rebuftest.MaxWardRegions {
			other.NewBuffer(1).Release()
		}
		buf := rebuftest.New(t).NewBuffer(2)
		data := buf.Bytes()
		buf.Release()
		other.NewBuffer(1).Release()
		readLate(data)
	}, "use of 2 bytes after their release")
}

type renamed struct{ testing.TB }

func (renamed) Name() string { return "TestOther" }

func TestOtherCrashesAreLeftAlone(t *testing.T) {
	for name, crash := range map[string]func(){
		"nil pointer": func() { sink = *nowhere },
		"panic":       func() { panic("unrelated") },
		"exit":        func() { os.Exit(3) },
	} {
		t.Run(name, func(t *testing.T) {
			output, passed := inChild(t, func(t *testing.T) {
				rebuftest.New(t).NewBuffer(size).Release()
				crash()
			})
			if passed || strings.Contains(output, "rebuftest: ") {
				t.Errorf("want a failure with no report, got:\n%s", output)
			}
		})
	}
}

func TestMonitorEndsSilentlyWithItsTest(t *testing.T) {
	temp := t.TempDir()
	output, passed := inChild(t, func(t *testing.T) { rebuftest.New(t).NewBuffer(size).Release() }, "TMPDIR="+temp)
	if !passed || strings.Contains(output, "rebuftest: ") || strings.Count(output, "=== RUN") != 1 {
		t.Errorf("want one quiet run, got:\n%s", output)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left in the temporary directory: %v, %v", left, err)
	}
}

func TestPoisonsWithoutMonitor(t *testing.T) {
	output, passed := inChild(t, func(t *testing.T) {
		t.Setenv("TMPDIR", t.TempDir()+"/missing")
		buf := rebuftest.New(t).NewBuffer(size)
		data := buf.Bytes()
		buf.Release()
		wantPoison(t, data)
	})
	if !passed || !strings.Contains(output, "poisoned, not protected") {
		t.Errorf("want a pass and a note, got:\n%s", output)
	}
}

func TestKeptReplyUsedAfterRelease(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		r := rebuftest.New(t, scoped)
		ctx, scope := r.NewScope(t.Context())
		reply, err := connect(t, r, correctService(t, r)).Call(ctx, blob(1))
		must(t, err)
		loan := scope.Keep(reply)
		scope.Close()
		loan.Release()
		readLate(reply.Data)
	}, "borrowed by /rebuf.test.Blobs/Call after their release", "readLate", "Released at:", "Loan.Release")
}

// In production the chunk would last, but the written rule is what the checker enforces.
// A collection must not hide the expiry either.
func TestReadAheadOverAnEmptyMessage(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		client := connect(t, rebuftest.New(t, scoped), handlers{upload: func(stream uploadStream) error {
			final, _ := stream.Recv()
			runtime.GC()
			_, _ = stream.Recv()
			readLate(final.Data)
			return stream.SendAndClose(new(testpb.Blob))
		}})
		stream, err := client.Upload(t.Context())
		must(t, err)
		must(t, stream.Send(blob(1)))
		must(t, stream.Send(new(testpb.Blob)))
		_, err = stream.CloseAndRecv()
		must(t, err)
	}, "borrowed by /rebuf.test.Blobs/Upload after their release", "readLate", "Released at:", "RecvMsg")
}

func TestStreamHandlersAllocUsedAfterACollectionAndTheCall(t *testing.T) {
	wantCrash(t, func(t *testing.T) {
		kept := make(chan []byte, 1)
		client := connect(t, rebuftest.New(t, scoped), handlers{chat: func(stream chatStream) error {
			data := rebuf.ScopeFrom(stream.Context()).Alloc(size)
			runtime.GC()
			kept <- data
			return nil
		}})
		_, err := client.Chat(t.Context())
		must(t, err)
		data := <-kept
		client.server.GracefulStop()
		readLate(data)
	}, "borrowed by /rebuf.test.Blobs/Chat after their release", "readLate")
}
