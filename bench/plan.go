package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/rebuf/rebuf/bench/internal/report"
	"github.com/rebuf/rebuf/bench/internal/sizes"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

// cases returns every combination of the lists that some contender can run.
func (o *options) cases() []trial.Case {
	var cases []trial.Case
	for _, liveHeap := range o.liveHeaps {
		for _, workload := range o.workloads {
			if len(o.contendersFor(workload)) == 0 {
				continue
			}
			if workload == trial.File {
				cases = append(cases, trial.Case{Workload: workload, File: o.file, Concurrency: 1, Connections: 1, LiveHeap: liveHeap})
				continue
			}
			for _, concurrency := range o.concurrencies {
				for _, pair := range o.sizePairs() {
					cases = append(cases, trial.Case{
						Workload: workload, Request: pair.request, Response: pair.response,
						Concurrency: concurrency, Connections: o.connections, LiveHeap: liveHeap,
					})
				}
			}
		}
	}
	return cases
}

type sizePair struct{ request, response sizes.Mix }

func (o *options) sizePairs() (pairs []sizePair) {
	requests, responses := o.requests, o.responses
	switch {
	case requests == nil && responses == nil:
		for _, mix := range o.sizes {
			pairs = append(pairs, sizePair{mix, mix})
		}
		return pairs
	case requests == nil:
		requests = o.sizes
	case responses == nil:
		responses = o.sizes
	}
	for _, request := range requests {
		for _, response := range responses {
			pairs = append(pairs, sizePair{request, response})
		}
	}
	return pairs
}

func (o *options) contendersFor(workload trial.Workload) (names []string) {
	for _, name := range o.contenders {
		if trial.Supports(name, workload) {
			names = append(names, name)
		}
	}
	return names
}

// trialOverhead allows for starting a process, building its live heap, and
// waiting for a collection.
const trialOverhead = 450 * time.Millisecond

func (o *options) estimate() (trials int, total time.Duration) {
	for _, c := range o.cases() {
		trials += len(o.contendersFor(c.Workload)) * o.repeats
	}
	return trials, time.Duration(trials) * (o.settings.Warmup + o.settings.Duration + trialOverhead)
}

// measure runs every trial. After an error, it returns the cases that it finished.
func measure(ctx context.Context, o *options, progress io.Writer) (results report.Run, err error) {
	results = report.Run{Environment: report.CurrentEnvironment(), Settings: o.settings}
	cases := o.cases()
	for i, c := range cases {
		if c.Workload == trial.File && c.File == "" {
			if cases[i].File, err = compilerPath(ctx); err != nil {
				return results, err
			}
		}
	}
	trials, total := o.estimate()
	fmt.Fprintf(progress, "%d trials, about %v\n", trials, total.Round(time.Second))

	for i, c := range cases {
		fmt.Fprintf(progress, "[%d/%d] %s ", i+1, len(cases), report.Title(c))
		compared, err := compare(ctx, o, c, progress)
		fmt.Fprintln(progress)
		if err != nil {
			return results, err
		}
		results.Cases = append(results.Cases, compared)
	}
	fmt.Fprintln(progress)
	return results, nil
}

// compare interleaves the contenders' trials, and starts each round with a
// different one, so that a drift in the machine's speed falls on all alike.
func compare(ctx context.Context, o *options, c trial.Case, progress io.Writer) (report.Comparison, error) {
	compared := report.Comparison{Case: c}
	for _, name := range o.contendersFor(c.Workload) {
		compared.Entries = append(compared.Entries, report.Entry{Contender: name})
	}
	for round := range o.repeats {
		for turn := range compared.Entries {
			entry := &compared.Entries[(round+turn)%len(compared.Entries)]
			spec := trial.Spec{Case: c, Settings: o.settings, Contender: entry.Contender}
			if o.profileDir != "" {
				spec.CPUProfile = filepath.Join(o.profileDir, profileName(c, entry.Contender, round))
			}
			sample, err := runInFreshProcess(ctx, spec)
			if err != nil {
				return compared, fmt.Errorf("%s on %s: %w", entry.Contender, report.Title(c), err)
			}
			entry.Samples = append(entry.Samples, sample)
			fmt.Fprint(progress, ".")
		}
	}
	return compared, nil
}

func profileName(c trial.Case, contender string, round int) string {
	name := strings.NewReplacer("/", "_", "=", "-", ":", "x").Replace(report.BenchmarkName(c, contender))
	return fmt.Sprintf("%s_%d.prof", name, round+1)
}

// compilerPath finds a large real file that everyone who can run this has.
func compilerPath(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "tool", "-n", "compile").Output()
	if err != nil {
		return "", fmt.Errorf("cannot find Go's compiler to transfer, so name a file with -file: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}
