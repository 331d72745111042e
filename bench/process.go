package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/rebuf/rebuf/bench/internal/trial"
)

// stallAllowance is how far a trial may overrun, beyond its longest waits for
// collections, before it counts as stuck.
const stallAllowance = 5 * time.Minute

// A trialProcess gives a trial its own heap, pools and peak RSS.
type trialProcess struct {
	*os.Process
	ended chan struct{}
	// These are set before ended is closed.
	sample trial.Sample
	err    error
}

func runInFreshProcess(ctx context.Context, spec trial.Spec) (trial.Sample, error) {
	p, err := startTrial(ctx, spec)
	if err != nil {
		return trial.Sample{}, err
	}
	<-p.ended
	return p.sample, p.err
}

// startTrial returns a process that is killed if ctx ends first.
func startTrial(ctx context.Context, spec trial.Spec) (*trialProcess, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if spec.ScratchDir, err = os.MkdirTemp("", "rebuf-bench-"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, spec.Warmup+10*spec.Duration+stallAllowance, errors.New("the trial is stuck"))
	cleanUp := func() {
		cancel()
		os.RemoveAll(spec.ScratchDir)
	}

	var stdout, stderr bytes.Buffer
	input, err := json.Marshal(spec)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), trial.Variable+"=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		cleanUp()
		return nil, err
	}
	p := &trialProcess{Process: cmd.Process, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		defer cleanUp()
		switch err := cmd.Wait(); {
		case ctx.Err() != nil:
			p.err = context.Cause(ctx)
		case err != nil:
			p.err = errors.Join(err, errors.New(strings.TrimSpace(stderr.String())))
		default:
			p.err = json.Unmarshal(stdout.Bytes(), &p.sample)
		}
	}()
	return p, nil
}

func isTrialProcess() bool { return os.Getenv(trial.Variable) != "" }

func trialMain() {
	if err := runTrial(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTrial() error {
	var spec trial.Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return fmt.Errorf("%s is set, but standard input holds no trial: %w", trial.Variable, err)
	}
	sample, err := trial.Run(context.Background(), spec)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(sample)
}
