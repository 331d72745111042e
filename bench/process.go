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

// trialVariable marks a copy of this program that reads one trial.Spec from
// standard input and writes its trial.Sample to standard output.
const trialVariable = "REBUF_BENCH_TRIAL"

// stallAllowance is how far a trial may overrun, beyond its longest waits for
// collections, before it counts as stuck.
const stallAllowance = 5 * time.Minute

// runInFreshProcess gives a trial its own heap, pools and peak RSS.
func runInFreshProcess(ctx context.Context, spec trial.Spec) (sample trial.Sample, err error) {
	self, err := os.Executable()
	if err != nil {
		return sample, err
	}
	if spec.ScratchDir, err = os.MkdirTemp("", "rebuf-bench-"); err != nil {
		return sample, err
	}
	defer os.RemoveAll(spec.ScratchDir)
	input, err := json.Marshal(spec)
	if err != nil {
		return sample, err
	}

	ctx, cancel := context.WithTimeoutCause(ctx, spec.Warmup+10*spec.Duration+stallAllowance, errors.New("the trial is stuck"))
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), trialVariable+"=1")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return sample, context.Cause(ctx)
	case err != nil:
		return sample, errors.Join(err, errors.New(strings.TrimSpace(stderr.String())))
	}
	err = json.Unmarshal(output, &sample)
	return sample, err
}

func isTrialProcess() bool { return os.Getenv(trialVariable) != "" }

func trialMain() {
	if err := runTrial(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTrial() error {
	var spec trial.Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return fmt.Errorf("%s is set, but standard input holds no trial: %w", trialVariable, err)
	}
	sample, err := trial.Run(context.Background(), spec)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(sample)
}
