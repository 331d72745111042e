package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rebuf/rebuf/bench/internal/report"
	"github.com/rebuf/rebuf/bench/internal/sizes"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

// cases returns every combination of the lists that some contender can run.
func (o *options) cases() (cases []trial.Case) {
	for i, kind := range o.heapKinds {
		for _, c := range o.withSecurity(o.workloadCases()) {
			c.FlatHeap = kind == flatHeap && c.LiveHeap > 0
			if c.LiveHeap > 0 || i == 0 { // an empty heap is of no kind
				cases = append(cases, c)
			}
		}
	}
	return cases
}

// withSecurity returns each case that has a connection as -tls asks for it.
func (o *options) withSecurity(plain []trial.Case) (cases []trial.Case) {
	for _, c := range plain {
		if c.Connections == 0 {
			cases = append(cases, c)
			continue
		}
		for _, c.TLS = range o.tls {
			cases = append(cases, c)
		}
	}
	return cases
}

// workloadCases returns the cases without TLS, on a heap of pointers.
func (o *options) workloadCases() []trial.Case {
	var cases []trial.Case
	for _, liveHeap := range o.liveHeaps {
		for _, workload := range o.workloads {
			if workload == trial.File {
				cases = append(cases, trial.Case{Workload: workload, File: o.file, Concurrency: 1, Connections: 1, LiveHeap: liveHeap})
				continue
			}
			if workload.OnShape() {
				for _, shape := range o.shapes {
					c := trial.Case{Workload: workload, Shape: shape, Concurrency: 1, LiveHeap: liveHeap}
					if workload != trial.Export {
						cases = append(cases, c)
						continue
					}
					c.Concurrency, c.Connections = o.concurrencies[0], 1
					for _, c.Compression = range o.compressions {
						cases = append(cases, c)
					}
				}
				continue
			}
			for _, concurrency := range o.concurrencies {
				for _, c := range o.payloadCases() {
					c.Workload, c.Concurrency, c.Connections, c.LiveHeap = workload, concurrency, o.connections, liveHeap
					cases = append(cases, c)
				}
			}
		}
	}
	return slices.DeleteFunc(cases, func(c trial.Case) bool { return len(o.contendersFor(c)) == 0 })
}

// payloadCases returns a case for each kind of payload, with no load filled in.
func (o *options) payloadCases() (cases []trial.Case) {
	for _, compression := range o.compressions {
		for _, content := range o.contents {
			for _, pair := range o.sizePairs() {
				cases = append(cases, trial.Case{
					Request: pair.request, Response: pair.response, Content: content, Compression: compression, FillStep: o.fillStep,
				})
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

func (o *options) contendersFor(c trial.Case) (names []string) {
	for _, name := range o.contenders {
		if trial.Supports(name, c) {
			names = append(names, name)
		}
	}
	return names
}

// overhead is about how long a trial of c takes beyond its warm-up and its duration.
func overhead(c trial.Case) time.Duration {
	total := 300 * time.Millisecond // for the process, and the pages of its heap
	if !c.FlatHeap {
		total += time.Duration(c.LiveHeap>>20) * 3 * time.Millisecond // for building and collecting it
	}
	if c.Workload == trial.Export {
		total += 900 * time.Millisecond // for the client's process
	}
	return total
}

func (o *options) estimate() (trials int, total time.Duration) {
	if o.idleConnections > 0 {
		return o.estimateIdle()
	}
	for _, c := range o.cases() {
		count := len(o.contendersFor(c)) * o.repeats
		if slices.Contains(o.contenders, trial.SameRSS) {
			count += 1 + maxProbes
		}
		trials += count
		total += time.Duration(count) * (o.settings.Warmup + o.settings.Duration + overhead(c))
		if c.LiveHeap > 0 {
			total += time.Duration(o.repeats) * time.Second // in each round, stock waits for its collections
		}
	}
	return trials, total
}

func (o *options) announce(progress io.Writer) {
	trials, total := o.estimate()
	fmt.Fprintf(progress, "%d trials, about %v\n", trials, total.Round(time.Second))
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
	o.announce(progress)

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
	base, err := o.spec(ctx, c)
	if err != nil {
		return compared, err
	}
	for _, name := range o.contendersFor(c) {
		entry := report.Entry{Contender: name}
		if name == trial.SameRSS {
			if entry.Match, err = matchRSS(ctx, base, o.matchRSS, progress); err != nil {
				return compared, fmt.Errorf("calibrating %s on %s: %w", name, report.Title(c), err)
			}
		}
		compared.Entries = append(compared.Entries, entry)
	}
	runRound := runInTurn
	if o.settings.Slice != 0 {
		runRound = runSliced
	}
	for round := range o.repeats {
		entryAt := func(turn int) *report.Entry { return &compared.Entries[(round+turn)%len(compared.Entries)] }
		specs := slices.Repeat([]trial.Spec{base}, len(compared.Entries))
		for turn := range specs {
			spec, entry := &specs[turn], entryAt(turn)
			spec.Contender, spec.GCPercent = entry.Contender, entry.Match.GCPercent
			if o.profileDir != "" {
				spec.CPUProfile = filepath.Join(o.profileDir, profileName(c, entry.Contender, round))
			}
		}
		samples, err := runRound(ctx, specs, progress)
		if err != nil {
			return compared, fmt.Errorf("%s, %w", report.Title(c), err)
		}
		for turn, sample := range samples {
			entryAt(turn).Samples = append(entryAt(turn).Samples, sample)
		}
	}
	return compared, nil
}

// spec returns what the trials of a case have in common.
func (o *options) spec(ctx context.Context, c trial.Case) (trial.Spec, error) {
	spec := trial.Spec{Case: c, Settings: o.settings}
	if c.Content == trial.Text {
		root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
		if err != nil {
			return spec, fmt.Errorf("-content text: cannot find Go's source: %w", err)
		}
		spec.TextDir = filepath.Join(strings.TrimSpace(string(root)), "src")
	}
	return spec, nil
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
