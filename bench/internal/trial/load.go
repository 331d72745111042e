package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// An echoService is a running server, and the client's ways to call it. What a
// worker opens is valid until ctx ends.
type echoService interface {
	newCaller(ctx context.Context, worker int) (caller, error)
	openStream(ctx context.Context, worker int, workload Workload) (streamEnd, error)
	stop()
}

// A caller makes one unary call at a time, and checks the response.
type caller func(request stamp) (response stamp, err error)

// A streamEnd is one side of a stream. One goroutine may send while another
// receives; close follows both.
type streamEnd interface {
	send(stamp) error        // produces the payload
	receive() (stamp, error) // checks the payload
	close()
}

// echo is the server's side of a stream.
func echo(end streamEnd) error {
	for {
		s, err := end.receive()
		if err != nil {
			return err
		}
		if err := end.send(s); err != nil {
			return err
		}
	}
}

func exchange(end streamEnd, s stamp) (stamp, error) {
	// io.EOF means that the stream has ended, and receive then says why.
	if err := end.send(s); err != nil && !errors.Is(err, io.EOF) {
		return stamp{}, err
	}
	return end.receive()
}

// drive keeps spec.Concurrency workers busy, and measures them once warm.
func drive(ctx context.Context, spec Spec, app application, service echoService) (Sample, error) {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	m, epoch := newMeter(), time.Now()
	started := make(chan struct{}, spec.Concurrency)
	for id := range spec.Concurrency {
		// Workers start far apart in the catalog, so that a mix is mixed at every moment.
		first := uint64(id) * 1_000_003
		w := &worker{app: app, meter: m, epoch: epoch, started: started, first: first, nextSent: first, nextReceived: first}
		workers.Go(func() { cancel(w.run(ctx, service, id, spec.Workload)) })
	}

	for range spec.Concurrency {
		if err := await(ctx, started); err != nil {
			return Sample{}, err
		}
	}
	return m.measureWarm(ctx, spec)
}

// measureWarm waits for the warm-up, and then measures for about the duration,
// or for as long as stock's collections take.
func (m *meter) measureWarm(ctx context.Context, spec Spec) (Sample, error) {
	period, err := warmUp(ctx, spec.Warmup, 2*spec.Duration)
	if err != nil {
		return Sample{}, err
	}
	return m.measure(spec.CPUProfile, func() error {
		collections := spec.startQuota()
		if err := awaitWindow(ctx, spec.Duration, period); err != nil {
			return err
		}
		// With no period, stock makes too little garbage to fill its quota in time.
		for period != 0 && collections.open() {
			if _, err := awaitCollection(ctx, time.Until(collections.deadline)); err != nil {
				return err
			}
		}
		return await(ctx, m.recorded) // operations may take longer than the duration
	})
}

// await waits for event, or for the first worker to fail.
func await[T any](ctx context.Context, event <-chan T) error {
	select {
	case <-event:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// A worker is one of the client's concurrent calls.
type worker struct {
	app     application
	meter   *meter
	epoch   time.Time
	started chan<- struct{} // told of the first response

	first        uint64
	nextSent     uint64 // the sending goroutine's
	nextReceived uint64 // the receiving goroutine's
}

// run returns the error that stopped it, which is ctx's end if all went well.
func (w *worker) run(ctx context.Context, service echoService, id int, workload Workload) error {
	if workload == Unary {
		call, err := service.newCaller(ctx, id)
		for err == nil {
			err = w.complete(call(w.begin()))
		}
		return err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	end, err := service.openStream(ctx, id, workload)
	if err != nil {
		return err
	}
	defer end.close()
	if workload == PingPong {
		for err == nil {
			err = w.complete(exchange(end, w.begin()))
		}
		return err
	}

	var sender sync.WaitGroup
	sender.Go(func() {
		var err error
		for err == nil {
			err = end.send(w.begin())
		}
		if !errors.Is(err, io.EOF) {
			cancel(err)
		}
	})
	for err == nil {
		err = w.complete(end.receive())
	}
	cancel(err)
	sender.Wait()
	return context.Cause(ctx)
}

func (w *worker) begin() stamp {
	w.nextSent++
	return stamp{sequence: w.nextSent - 1, sentAt: time.Since(w.epoch)}
}

// complete records the operation that a response ends.
func (w *worker) complete(s stamp, err error) error {
	if err != nil {
		return err
	}
	if s.sequence != w.nextReceived {
		return fmt.Errorf("got the response to message %d, want %d", s.sequence, w.nextReceived)
	}
	w.nextReceived++
	if s.sequence == w.first {
		w.started <- struct{}{}
	}
	w.meter.record(time.Since(w.epoch)-s.sentAt, int64(len(w.app.requests.content(s))+len(w.app.responses.content(s))))
	return nil
}
