// Soak drives rebuf with mixed calls, random interceptors and injected faults on
// loopback TCP, with and without TLS. It checks every byte of every payload at its
// sender and its receiver, and every small field beside it.
//
//	go run ./internal/soak                                # a few seconds
//	go run ./internal/soak -calls 1000000 -duration 10m
//	GOWORK=off go run ./internal/soak                     # the oldest grpc-go
//
// The seed decides what each call does, though not how calls interleave. The run
// goes in rounds. After each, every server and connection is stopped, and what
// is left must be no more than before. It exits with status 1 on a wrong byte,
// an error that no fault explains, a Wrap whose callback did not run exactly
// once, or growth in memory or goroutines.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/rebuf/rebuf/internal/testpb"
)

// A config is a checked command line.
type config struct {
	seed        uint64
	minCalls    int64
	minDuration time.Duration
	limit       time.Duration
	workers     int
	largest     int // payload

	// leftoverPatience is how long goroutines and Wraps may outlast their round.
	leftoverPatience time.Duration
	// handlers returns what a server registers. Tests put wrong ones in.
	handlers func(*service) testpb.BlobsServer
}

const (
	longestLimit = 24 * time.Hour
	mostWorkers  = 1000
	// stallTime is how long a call, or the end of the run, may take.
	stallTime = time.Minute
)

func main() {
	c, err := parseFlags(os.Args[1:], os.Stdout)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "soak: %v\nRun with -h for the flags.\n", err)
		os.Exit(2)
	}
	time.AfterFunc(c.limit+stallTime, func() {
		debug.SetTraceback("all")
		panic("soak: stuck past -limit")
	})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	_, err = run(ctx, c, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "soak: FAILED with seed %d: %v\n", c.seed, err)
		os.Exit(1)
	}
	fmt.Println("PASS")
}

// parseFlags writes to usage only if asked for help.
func parseFlags(args []string, usage io.Writer) (config, error) {
	c := config{leftoverPatience: 30 * time.Second, handlers: func(s *service) testpb.BlobsServer { return s }}
	flags := flag.NewFlagSet("soak", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Uint64Var(&c.seed, "seed", 1, "decides what each call does")
	flags.Int64Var(&c.minCalls, "calls", 5000, "make at least this `number` of calls")
	flags.DurationVar(&c.minDuration, "duration", 3*time.Second, "run for at least this `time`")
	flags.DurationVar(&c.limit, "limit", 30*time.Minute, "fail if the run has not finished in this `time`")
	flags.IntVar(&c.workers, "concurrency", 16, "the `number` of calls at once")
	flags.IntVar(&c.largest, "largest", largestPayload, "the most `bytes` in a payload; fewer make for more calls a second")

	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		flags.SetOutput(usage)
		flags.Usage()
	case err != nil:
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case c.minCalls < 1:
		err = fmt.Errorf("-calls %d is not positive", c.minCalls)
	case c.limit <= 0 || c.limit > longestLimit:
		err = fmt.Errorf("-limit %v must be positive and at most %v", c.limit, longestLimit)
	case c.minDuration < 0 || c.minDuration >= c.limit:
		err = fmt.Errorf("-duration %v must be at least 0 and less than -limit %v", c.minDuration, c.limit)
	case c.workers < 1 || c.workers > mostWorkers:
		err = fmt.Errorf("-concurrency %d is not from 1 to %d", c.workers, mostWorkers)
	case c.largest < longestStream || c.largest > largestPayload:
		err = fmt.Errorf("-largest %d is not from %d to %d", c.largest, longestStream, largestPayload)
	}
	return c, err
}
