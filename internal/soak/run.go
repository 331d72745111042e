package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

const (
	// Rounds double in length between these numbers of calls.
	firstRound, longestRound = 1000, 50_000

	maxIdleBytes  = 64 << 20
	reclaimBudget = 32 << 20
)

// A soak is the state of one run. Its pool and Recyclers last through every
// round and restart, so whatever they leak adds up.
type soak struct {
	config
	planner *planner
	pool    *pool.Pool
	sites   [len(scopings)]*site
	kept    keeper
	tally   tally
	start   time.Time
	// lastCall is the number of the latest call to start.
	lastCall atomic.Int64
	// fail ends the run. The first cause is the one reported.
	fail context.CancelCauseFunc
}

// run prints progress and a summary, and returns its counts even if it fails.
func run(ctx context.Context, c config, out io.Writer) (*tally, error) {
	ctx, stop := context.WithTimeoutCause(ctx, c.limit, fmt.Errorf("the run did not finish within -limit %v", c.limit))
	defer stop()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	s := &soak{config: c, planner: newPlanner(c.seed, c.largest), start: time.Now(), fail: fail}
	var err error
	if s.pool, err = pool.New(pool.WithMaxIdle(maxIdleBytes)); err != nil {
		return &s.tally, err
	}
	newSite := func(scoped []string, opts ...rebuf.Option) *site {
		return &site{soak: s, recycler: rebuf.New(append(opts, rebuf.WithPool(s.pool))...), scoped: scoped}
	}
	// A process can install one Recycler, so the others force their codecs.
	s.sites[messageScopes] = newSite(scopedMethods, rebuf.WithMessageScopes(scopedMethods...), rebuf.WithBulkAllocation())
	s.sites[messageScopes].recycler.Install()
	s.sites[payloadScopes] = newSite(scopedMethods, rebuf.WithScopes(scopedMethods...), rebuf.WithReclaim(reclaimBudget))
	s.sites[exactObjects] = newSite(nil, rebuf.WithForcedCodec())
	s.sites[bulkObjects] = newSite(nil, rebuf.WithForcedCodec(), rebuf.WithBulkAllocation())

	fmt.Fprintf(out, "seed %d, %d calls at once, grpc-go %s, %s\n", c.seed, c.workers, grpc.Version, runtime.Version())
	residues, err := s.runRounds(ctx, out)
	s.summarize(out, residues)
	return &s.tally, err
}

// runRounds returns what each round left. There are at least two to compare.
func (s *soak) runRounds(ctx context.Context, progress io.Writer) (residues []residue, err error) {
	goroutines := runtime.NumGoroutine()
	for calls := int64(firstRound); len(residues) < 2 || !s.finished(); calls = min(2*calls, longestRound) {
		if err := s.runRound(ctx, calls); err != nil {
			return residues, err
		}
		left, err := s.settle(ctx, goroutines)
		residues = append(residues, left)
		fmt.Fprintf(progress, "%7v %9d calls %11s verified; left over: %v\n",
			s.elapsed(), left.calls, mebibytes(s.tally.verifiedBytes.Load()), left)
		if err := errors.Join(err, left.checkGrowth(residues[0]), context.Cause(ctx)); err != nil {
			return residues, err
		}
	}
	return residues, nil
}

func (s *soak) finished() bool {
	return s.lastCall.Load() >= s.minCalls && time.Since(s.start) >= s.minDuration
}

func (s *soak) elapsed() time.Duration { return time.Since(s.start).Round(100 * time.Millisecond) }

// runRound makes about the given number of calls, or fewer if that finishes the run.
func (s *soak) runRound(ctx context.Context, calls int64) error {
	for _, site := range s.sites {
		if err := site.open(); err != nil {
			return err
		}
		defer site.close()
	}
	end := s.lastCall.Load() + calls
	var workers sync.WaitGroup
	for range s.workers {
		workers.Go(func() {
			for ctx.Err() == nil && s.lastCall.Load() < end && !s.finished() {
				p := s.planner.plan(s.lastCall.Add(1))
				if err := s.disturbAndCall(ctx, p); err != nil {
					s.fail(fmt.Errorf("%v: %w", p, err))
				}
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

// disturbAndCall injects the plan's fault. One that affects the whole process or
// site lands on the other workers' calls, which are in flight meanwhile.
func (s *soak) disturbAndCall(ctx context.Context, p *plan) (err error) {
	site := s.sites[p.site]
	s.tally.faults[p.fault].Add(1)
	switch p.fault {
	case killedConnection:
		err = site.killConnection(p.variant%2 == 0)
	case serverStop:
		err = site.restart((*grpc.Server).Stop)
	case serverGracefulStop:
		err = site.restart((*grpc.Server).GracefulStop)
	case forcedCollection:
		runtime.GC()
	case poolChurn:
		testutil.Churn(s.pool)
	case killSwitch:
		var methods []string // none means all recycling
		if i := p.variant % (2 * len(scopedMethods)); i < len(site.scoped) {
			methods = site.scoped[i : i+1]
		}
		return errors.Join(site.recycler.Disable(methods...), site.call(ctx, p), site.recycler.Enable(methods...))
	}
	if err != nil {
		return err
	}
	return site.call(ctx, p)
}
