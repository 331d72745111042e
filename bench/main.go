// Bench measures rebuf beside stock gRPC and its other peers, over real TCP on
// loopback. Run it with -h for the flags; README.md describes the method.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/rebuf/rebuf/bench/internal/report"
)

func main() {
	if isTrialProcess() {
		trialMain()
		return
	}
	opts, err := parseFlags(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		printUsage(os.Stdout)
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "bench: %v\nRun with -h for the flags.\n", err)
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, opts, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run measures, or loads an earlier run, and writes the outputs.
func run(ctx context.Context, opts *options, stdout, progress io.Writer) error {
	if opts.idleConnections > 0 {
		return weighIdle(ctx, opts, stdout, progress)
	}
	var results report.Run
	var err error
	if opts.loadPath != "" {
		results, err = load(opts.loadPath)
	} else {
		results, err = measure(ctx, opts, progress)
	}
	if len(results.Cases) > 0 { // a run that stopped early still shows the cases that it finished
		err = errors.Join(err, report.WriteTable(stdout, results))
	}
	if err != nil {
		return err
	}
	for _, out := range opts.outputs {
		if out.path != "" {
			err = errors.Join(err, out.save(results))
		}
	}
	return err
}

func load(path string) (report.Run, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return report.Run{}, fmt.Errorf("-load: %w", err)
	}
	results, err := report.ParseJSON(data)
	if err != nil {
		return report.Run{}, fmt.Errorf("-load %s: %w", path, err)
	}
	return results, nil
}

// An output is a format that a flag can send to a file.
type output struct {
	flag, description string
	write             func(io.Writer, report.Run) error
	path              string
}

func newOutputs() []output {
	return []output{
		{flag: "json", description: "every sample as JSON", write: report.WriteJSON},
		{flag: "benchfmt", description: "Go's benchmark format, for benchstat,", write: report.WriteBenchfmt},
		{flag: "svg", description: "a chart of the ratios to stock", write: report.WriteChart},
	}
}

func (o output) save(results report.Run) error {
	var content bytes.Buffer
	err := o.write(&content, results)
	if err == nil {
		err = os.WriteFile(o.path, content.Bytes(), 0o666)
	}
	if err != nil {
		return fmt.Errorf("-%s: %w", o.flag, err)
	}
	return nil
}
