package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/rebuf/rebuf/internal/testutil"
)

// heapAllowance is the growth over the first round that does not count as a
// leak. It covers the compressors' idle state, which has a cap but no statistics.
const heapAllowance = 24 << 20

// A residue is what the process holds between rounds.
type residue struct {
	calls      int64 // made so far
	liveHeap   int64 // apart from poolIdle, which has a cap
	poolIdle   int64
	goroutines int
}

func (r residue) String() string {
	return fmt.Sprintf("%s live heap, %s idle in the pool, %d goroutines", mebibytes(r.liveHeap), mebibytes(r.poolIdle), r.goroutines)
}

// settle checks the kept payloads a last time, and collects until the round's
// Wraps, borrowed memory and goroutines are gone.
func (s *soak) settle(ctx context.Context, goroutines int) (left residue, err error) {
	runtime.GC()
	testutil.Churn(s.pool)
	s.dropKept()
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		left = residue{calls: s.lastCall.Load(), liveHeap: int64(testutil.LiveHeap()), poolIdle: int64(s.pool.Stats().IdleBytes)}
		left.liveHeap -= left.poolIdle
		left.goroutines = runtime.NumGoroutine()
		if err = s.checkOutstanding(left.goroutines - goroutines); err == nil || ctx.Err() != nil || time.Since(start) > s.leftoverPatience {
			return left, err
		}
	}
}

func (s *soak) checkOutstanding(extraGoroutines int) (err error) {
	if extraGoroutines > 0 {
		err = fmt.Errorf("%d goroutines outlived their round", extraGoroutines)
	}
	if n := s.tally.wraps.Load() - s.tally.wrapsDone.Load(); n > 0 {
		err = errors.Join(err, fmt.Errorf("the callbacks of %d Wraps never ran", n))
	}
	for _, site := range s.sites {
		if n := site.recycler.Stats().BorrowedBytes; n != 0 {
			err = errors.Join(err, fmt.Errorf("%d bytes are still borrowed", n))
		}
	}
	return err
}

func (r residue) checkGrowth(early residue) error {
	if r.liveHeap > early.liveHeap+heapAllowance {
		return fmt.Errorf("the live heap grew from %s to %s", mebibytes(early.liveHeap), mebibytes(r.liveHeap))
	}
	if r.poolIdle > maxIdleBytes {
		return fmt.Errorf("the pool holds %s, over its cap of %s", mebibytes(r.poolIdle), mebibytes(maxIdleBytes))
	}
	return nil
}
