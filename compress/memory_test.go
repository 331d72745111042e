package compress_test

import (
	"bytes"
	"io"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/internal/compresstest"
	"github.com/rebuf/rebuf/internal/testutil"
)

// It runs alone, or the sweep timers of other tests' compressors would count.
func TestSteadyMessagesAllocateAlmostNothing(t *testing.T) {
	testutil.SkipAllocationTest(t)
	testutil.Alone(t, steadyMessagesAllocateAlmostNothing)
}

func steadyMessagesAllocateAlmostNothing(t *testing.T) {
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		for _, data := range [][]byte{compresstest.Text(1, 1<<20), testutil.Pattern(1, 1<<20), samples[0]} {
			var message, out bytes.Buffer
			roundTrip := func() {
				w, _ := c.Compress(&message)
				compresstest.WriteAll(t, w, data[:4], data[4:])
				r, _ := c.Decompress(&message)
				out.Reset()
				if n, err := out.ReadFrom(r); int(n) != len(data) || err != nil {
					t.Fatalf("read %d bytes, error %v", n, err)
				}
			}
			// Two handles, and at most two small objects of the libraries'.
			if got := testing.AllocsPerRun(20, roundTrip); got > 4 {
				t.Errorf("%d bytes: %v allocations for each round trip", len(data), got)
			}
		}
	})
}

// openMany starts count messages in each direction, and returns their handles.
func openMany(t *testing.T, c encoding.Compressor, count int) (handles []io.Closer) {
	data := compresstest.Text(1, 140<<10)
	message := compresstest.Compress(t, c, data)
	for range count {
		w, _ := c.Compress(io.Discard)
		if _, err := w.Write(data); err != nil {
			t.Fatal(err)
		}
		r := compresstest.Open(t, c, message)
		if _, err := r.Read(make([]byte, 100)); err != nil {
			t.Fatal(err)
		}
		handles = append(handles, w, r)
	}
	return handles
}

func TestIdleStateIsCappedAndDrains(t *testing.T) { testutil.Alone(t, idleStateIsCappedAndDrains) }

// The bubble also fails the test if a goroutine outlives it.
func idleStateIsCappedAndDrains(t *testing.T) {
	const slack = 512 << 10
	limit := 2 * max(64, 4*runtime.GOMAXPROCS(0)) << 20
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		synctest.Test(t, func(t *testing.T) {
			before := testutil.LiveHeap()
			for _, handle := range openMany(t, c, 80) {
				handle.Close()
			}
			if idle := testutil.LiveHeap() - before; idle < 2*slack || idle > limit {
				t.Errorf("%d bytes are idle, want some and at most %d", idle, limit)
			}
			time.Sleep(20 * time.Second)
			synctest.Wait()
			if idle := testutil.LiveHeap() - before; idle > slack {
				t.Errorf("%d bytes are still idle", idle)
			}
		})
	})
}

func TestAbandonedMessagesLeaveNothing(t *testing.T) {
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		synctest.Test(t, func(t *testing.T) {
			before := testutil.LiveHeap()
			openMany(t, c, 10)
			if kept := testutil.LiveHeap() - before; kept > 512<<10 {
				t.Errorf("%d bytes are kept", kept)
			}
			compresstest.WantContent(t, c, compresstest.Compress(t, c, samples[0]), samples[0])
		})
	})
}

func TestIdleStatePinsNoMessage(t *testing.T) {
	eachFormat(t, func(t *testing.T, c encoding.Compressor) {
		message, data := new(bytes.Buffer), (*[300 << 10]byte)(testutil.Pattern(1, 300<<10))
		weakMessage, weakData := weak.Make(message), weak.Make(data)
		w, _ := c.Compress(message)
		compresstest.WriteAll(t, w, data[:])
		if _, err := compresstest.Decompress(c, message, 1000); err != nil {
			t.Fatal(err)
		}
		// One collection must do, or the state's own expiry would pass the test.
		runtime.GC()
		if weakMessage.Value() != nil || weakData.Value() != nil {
			t.Error("the message is still reachable")
		}
	})
}
