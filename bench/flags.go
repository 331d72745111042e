package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rebuf/rebuf/bench/internal/report"
	"github.com/rebuf/rebuf/bench/internal/shapes"
	"github.com/rebuf/rebuf/bench/internal/sizes"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

// options is a checked command line.
type options struct {
	suite               string
	contenders          []string
	workloads           []trial.Workload
	shapes              []string
	sizes               []sizes.Mix
	requests, responses []sizes.Mix // nil to follow sizes
	file                string      // empty for the compiler
	contents            []trial.Content
	compressions        []trial.Compression
	fillStep            int
	matchRSS            string
	idleConnections     int // 0 to measure the workloads
	concurrencies       []int
	connections         int
	liveHeaps           []int
	heapKinds           []string
	tls                 tlsChoice
	repeats             int
	settings            trial.Settings
	outputs             []output
	profileDir          string
	loadPath            string
}

const (
	maxConcurrency = 10_000
	maxLiveHeap    = min(64<<30, math.MaxInt/2)
	// maxInFlight bounds size times concurrency; stock holds several copies of that.
	maxInFlight int64 = 2 << 30
	// gRPC ignores a smaller flow-control window.
	minWindow = 64 << 10
	// rebuf.WithReclaim refuses a smaller budget, other than 0.
	minReclaim = 16 << 10
	// maxIdleConnections keeps to the usual limits on ports and open files.
	maxIdleConnections = 5000
)

// The kinds of live heap.
const (
	pointerHeap = "pointers"
	flatHeap    = "flat"
)

// define adds a flag that parse reads into target. A non-empty initial is its default.
func define[T any](flags *flag.FlagSet, target *T, name, initial string, parse parser[T], usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		*target, err = parse(text)
		return err
	})
	if initial != "" {
		defined := flags.Lookup(name)
		defined.DefValue = initial
		if err := defined.Value.Set(initial); err != nil { // unlike flags.Set, this does not count as given
			panic(fmt.Sprintf("the default of -%s: %v", name, err))
		}
	}
}

func newFlags() (*flag.FlagSet, *options) {
	flags, o := flag.NewFlagSet("bench", flag.ContinueOnError), &options{outputs: newOutputs()}
	flags.SetOutput(io.Discard)
	var suiteNames []string
	for _, s := range suites {
		suiteNames = append(suiteNames, s.name)
	}
	mixes := listOf(sizes.ParseMix)
	workloads := listOf(oneOf(trial.Unary, trial.PingPong, trial.Stream, trial.File, trial.Decode, trial.Encode, trial.Read, trial.Export,
		trial.Marshal, trial.Unmarshal, trial.Build, trial.Clone))
	shapeNames := shapes.Names(shapes.All())

	define(flags, &o.suite, "suite", "", oneOf(suiteNames...),
		"the `name` of a set of flags to start from (default: quick, unless you give -contenders or -workload)")
	define(flags, &o.contenders, "contenders", "stock,exact,scoped", listOf(oneOf(trial.Contenders()...)),
		"a `list` from "+strings.Join(trial.Contenders(), ", "))
	define(flags, &o.workloads, "workload", "pingpong,file,export", workloads,
		"a `list` from unary, pingpong, stream, file, decode, encode, read, export, marshal, unmarshal, build, clone")
	define(flags, &o.shapes, "shape", shapeNames[0], listOf(oneOf(shapeNames...)),
		"for the workloads on whole messages, a `list` from "+strings.Join(shapeNames, ", "))
	define(flags, &o.sizes, "size", "1KiB,33000,1MiB", mixes,
		"a `list` of payload sizes, each used both ways: 33000, 32KiB, a weighted mix 1KiB:9+1MiB:1, or a log-uniform 128B..2MiB")
	define(flags, &o.requests, "request", "", mixes, "a `list` of request sizes, in place of -size")
	define(flags, &o.responses, "response", "", mixes, "a `list` of response sizes, in place of -size")
	define(flags, &o.file, "file", "", readableFile, "the `path` that the file workload transfers (default: Go's compiler)")
	define(flags, &o.contents, "content", "random", listOf(named(trial.Random, trial.Text)), "a `list` from random, text (Go's own source)")
	define(flags, &o.compressions, "compression", "none", listOf(named(trial.Uncompressed, trial.Gzip, trial.Zstd, trial.Snappy)),
		"a `list` from none, gzip, zstd, snappy")
	define(flags, &o.fillStep, "fill", "", bytesBetween(0, 1<<30), "the `size` of the steps in which senders write a payload (default: all at once)")
	define(flags, &o.settings.ReclaimBudget, "reclaim", "256MiB", bytesBetween(minReclaim, maxLiveHeap), "the `size` of the reclaim contender's budget")
	matchable := slices.DeleteFunc(trial.Contenders(), func(name string) bool { return name == trial.SameRSS })
	define(flags, &o.matchRSS, "match-rss", trial.Reclaim, oneOf(matchable...), "the `contender` whose peak RSS "+trial.SameRSS+" raises GOGC to reach")
	define(flags, &o.idleConnections, "idle", "", countUpTo(maxIdleConnections),
		"in place of the workloads, weigh this `number` of idle connections, with and without the transport flags")
	define(flags, &o.concurrencies, "concurrency", "8", listOf(countUpTo(maxConcurrency)), "a `list` of numbers of concurrent calls")
	define(flags, &o.connections, "connections", "1", countUpTo(maxConcurrency), "the `number` of connections that the calls share")
	define(flags, &o.liveHeaps, "live-heap", "128MiB", listOf(bytesBetween(0, maxLiveHeap)), "a `list` of amounts of memory to keep alive; 0 for none")
	define(flags, &o.heapKinds, "heap", pointerHeap, listOf(oneOf(pointerHeap, flatHeap)),
		"what the live heap is made of: a `list` from pointers, which every collection must visit, and flat, which has none")
	define(flags, &o.settings.Collections, "collections", "3", countUpTo(1000), "the `number` of collections that each of stock's trials goes on for")
	define(flags, &o.repeats, "repeats", "3", countUpTo(1000), "the `number` of trials of each contender on each case")
	define(flags, &o.settings.Duration, "duration", "500ms", durationFrom(time.Millisecond), "the `time` that each trial measures")
	define(flags, &o.settings.Warmup, "warmup", "200ms", durationFrom(0), "the `time` that each trial runs before it measures")
	define(flags, &o.settings.Slice, "slice", "", durationFrom(0),
		"run a round's trials together, each for this `time` in turn: far steadier CPU ratios, but no rates or latencies")

	t, buffer, window := &o.settings.Transport, bytesBetween(0, 64<<20), bytesBetween(minWindow, 1<<30)
	o.tls = tlsChoice{false}
	flags.Var(&o.tls, "tls", "use TLS; -tls=both measures each case without and with it")
	flags.BoolVar(&t.WrappedConn, "wrapped-conn", false, "give gRPC a wrapper around each net.Conn, which it reads through a private buffer")
	define(flags, &t.SocketBuffer, "socket-buffer", "", buffer, "the `size` of the kernel's send and receive buffers (default: the kernel tunes them)")
	define(flags, &t.ReadBuffer, "read-buffer", "", buffer, "the `size` of gRPC's read buffer (default: gRPC's)")
	define(flags, &t.WriteBuffer, "write-buffer", "", buffer, "the `size` of gRPC's write buffer (default: gRPC's)")
	define(flags, &t.StreamWindow, "stream-window", "", window, "a fixed `size` for each stream's flow-control window (default: gRPC tunes it)")
	define(flags, &t.ConnWindow, "conn-window", "", window, "a fixed `size` for each connection's flow-control window (default: gRPC tunes it)")
	flags.BoolVar(&t.PrivateWriteBuffer, "private-write-buffer", false, "turn gRPC's shared write buffer off")

	for i := range o.outputs {
		out := &o.outputs[i]
		define(flags, &out.path, out.flag, "", outputFile, "write "+out.description+" to `path`")
	}
	define(flags, &o.profileDir, "cpuprofile", "", existingFolder, "write a CPU profile of each trial into `folder`")
	define(flags, &o.loadPath, "load", "", readableFile, "measure nothing, and report the run that -json wrote to `path`")
	return flags, o
}

func parseFlags(args []string) (*options, error) {
	// The first pass finds the suite, whose flags go before the user's in the second.
	flags, o := newFlags()
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	suiteFlags := flagsOfSuite(flags, o.suite)
	flags, o = newFlags()
	if err := flags.Parse(append(strings.Fields(suiteFlags), args...)); err != nil {
		return nil, err
	}
	if !slices.Contains(o.contenders, trial.Reclaim) && (!slices.Contains(o.contenders, trial.SameRSS) || o.matchRSS != trial.Reclaim) {
		o.settings.ReclaimBudget = 0 // unused, so not to be reported
	}
	if pauseSignal == nil {
		o.settings.Slice = 0 // the report says how the trials took turns
	}
	if o.idleConnections > 0 {
		return o, o.checkIdle()
	}
	return o, o.checkCombination()
}

// flagsOfSuite returns the flags to start from. A command line that names no suite, and does not
// say what to measure either, gets the first.
func flagsOfSuite(given *flag.FlagSet, name string) string {
	if name != "" {
		return suites[slices.IndexFunc(suites, func(s suite) bool { return s.name == name })].flags
	}
	start := suites[0].flags
	given.Visit(func(f *flag.Flag) {
		if f.Name == "contenders" || f.Name == "workload" {
			start = ""
		}
	})
	return start
}

func (o *options) checkCombination() error {
	if o.file != "" && !slices.Contains(o.workloads, trial.File) {
		return errors.New("-file needs file in -workload")
	}
	for _, out := range o.outputs {
		if out.flag == "svg" && out.path != "" && o.loadPath == "" && !slices.Contains(o.contenders, trial.Baseline) {
			return fmt.Errorf("-svg needs %s in -contenders", trial.Baseline)
		}
	}
	cases := o.cases()
	if len(cases) == 0 {
		return errors.New("none of -contenders can run this -workload and -compression")
	}
	for _, c := range cases {
		if slices.Contains(o.contenders, trial.SameRSS) && !trial.Supports(o.matchRSS, c) {
			return fmt.Errorf("-match-rss %s cannot run %s", o.matchRSS, report.Title(c))
		}
		if c.Workload.OnShape() {
			continue
		}
		if c.Connections > c.Concurrency {
			return fmt.Errorf("-connections %d is more than -concurrency %d can use", c.Connections, c.Concurrency)
		}
		if size := max(c.Request.Max(), c.Response.Max()); int64(size)*int64(c.Concurrency) > maxInFlight {
			return fmt.Errorf("-concurrency %d with messages of %s puts more than %d GiB in flight", c.Concurrency, sizes.Format(size), maxInFlight>>30)
		}
	}
	return nil
}

func printUsage(w io.Writer) {
	fmt.Fprint(w, "Usage: go run ./bench [flags]\n\nA list is separated by commas, and every combination of the lists is measured.\n\n")
	flags, _ := newFlags()
	flags.SetOutput(w)
	flags.PrintDefaults()
	fmt.Fprint(w, "\nSuites, and about how long each takes:\n")
	for _, s := range suites {
		o, err := parseFlags([]string{"-suite", s.name})
		if err != nil {
			panic(fmt.Sprintf("the flags of suite %s: %v", s.name, err))
		}
		_, total := o.estimate()
		fmt.Fprintf(w, "  %-12s %-8v %s\n", s.name, total.Round(10*time.Second), s.description)
	}
}
