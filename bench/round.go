package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/rebuf/rebuf/bench/internal/trial"
)

// runInTurn runs one trial after another.
func runInTurn(ctx context.Context, specs []trial.Spec, progress io.Writer) (samples []trial.Sample, err error) {
	for _, spec := range specs {
		sample, err := runInFreshProcess(ctx, spec)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", spec.Contender, err)
		}
		samples = append(samples, sample)
		fmt.Fprint(progress, ".")
	}
	return samples, nil
}

// runSliced starts the trials together, and lets one run at a time for its Slice.
// A shared machine's speed drifts over seconds, so they all meet the same one.
func runSliced(ctx context.Context, specs []trial.Spec, progress io.Writer) (samples []trial.Sample, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var started []*trialProcess
	defer func() {
		cancel()
		for _, p := range started {
			<-p.ended
		}
	}()
	for _, spec := range specs {
		// A trial's clock goes on while it is paused.
		spec.Warmup *= time.Duration(len(specs))
		spec.Duration *= time.Duration(len(specs))
		p, err := startTrial(ctx, spec)
		if err == nil {
			started = append(started, p)
			err = p.send(pauseSignal)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", spec.Contender, err)
		}
	}

	for slices.ContainsFunc(started, (*trialProcess).running) {
		for i, p := range started {
			if err := p.runFor(specs[i].Slice); err != nil {
				return nil, fmt.Errorf("%s: %w", specs[i].Contender, err)
			}
		}
	}
	for i, p := range started {
		if p.err != nil {
			return nil, fmt.Errorf("%s: %w", specs[i].Contender, p.err)
		}
		samples = append(samples, p.sample)
		fmt.Fprint(progress, ".")
	}
	return samples, nil
}

// runFor resumes a paused trial for a time. If it has ended, it returns its error.
func (p *trialProcess) runFor(slice time.Duration) error {
	if err := p.send(resumeSignal); err != nil {
		return err
	}
	select {
	case <-p.ended:
		return p.err
	case <-time.After(slice):
		return p.send(pauseSignal)
	}
}

func (p *trialProcess) send(signal os.Signal) error {
	if err := p.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

func (p *trialProcess) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}
