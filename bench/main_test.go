package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rebuf/rebuf/bench/internal/report"
	"github.com/rebuf/rebuf/bench/internal/shapes"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

// Trials run in copies of the test binary, as they do in copies of the command.
func TestMain(m *testing.M) {
	if isTrialProcess() {
		trialMain()
		return
	}
	// Otherwise each trial lingers for a second under the race detector.
	os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	m.Run()
}

const tiny = " -repeats 1 -warmup 0s -duration 10ms -live-heap 0 -concurrency 3 -connections 2"

var everyone = " -contenders " + strings.Join(trial.Contenders(), ",")

// measureAll fails unless each contender measured something on each case.
func measureAll(t *testing.T, wantSamples int, line string, more ...string) report.Run {
	t.Helper()
	results, err := measure(t.Context(), mustParse(t, line, more...), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	samples := 0
	for _, c := range results.Cases {
		for _, entry := range c.Entries {
			for _, s := range entry.Samples {
				samples++
				if s.Operations == 0 || s.Elapsed == 0 || s.PeakRSS < 1<<20 || s.P50 > s.P90 || s.P90 > s.P99 {
					t.Errorf("%s on %s: %+v", entry.Contender, report.Title(c.Case), s)
				}
			}
		}
	}
	if samples != wantSamples {
		t.Errorf("took %d samples, want %d", samples, wantSamples)
	}
	return results
}

func TestEveryContenderOnEveryWorkload(t *testing.T) {
	t.Parallel()
	const onlyOnShapes = 2
	measureAll(t, 3*(len(trial.Contenders())-onlyOnShapes), "-workload unary,pingpong,stream -request 0+1+1KiB+33000 -response 1..256KiB -fill 64"+everyone+tiny)
}

// Each trial compares its results with the originals.
func TestWorkloadsOnShapes(t *testing.T) {
	t.Parallel()
	contenders := " -contenders stock,vtproto-unpooled,vtproto,exact,scoped"
	measureAll(t, 2*(5+5+4), "-workload decode,read,encode -shape otlp-5k,structpb"+contenders+tiny)
	measureAll(t, 9+7, "-workload marshal,unmarshal,build,clone -shape otlp-5k,envoy-cluster -contenders stock,exact,scoped"+tiny)
	measureAll(t, 2*3+2, "-workload decode -shape etcd-range,put-100b,descriptors -contenders stock,vtproto,scoped"+tiny)
	if trial.Supports("hyperpb", trial.Case{Workload: trial.Read, Shape: "structpb"}) {
		measureAll(t, 2, "-workload read -shape otlp-5k,structpb -contenders hyperpb"+tiny)
	}
	for _, entry := range measureAll(t, 3, "-workload export -shape otlp-5k"+contenders+tiny).Cases[0].Entries {
		if entry.Samples[0].ClientCPU == 0 {
			t.Errorf("%s: the client's CPU is missing", entry.Contender)
		}
	}
}

func TestSlicedTrialsKeepTheirOwnSamples(t *testing.T) {
	t.Parallel()
	results := measureAll(t, 4, "-contenders stock,tcp -workload unary -size 1KiB"+tiny+" -repeats 2 -slice 5ms")
	stock, tcp := results.Cases[0].Entries[0].Samples, results.Cases[0].Entries[1].Samples
	for round := range stock {
		// Only gRPC allocates for each call.
		if int64(stock[round].Allocations) < 10*stock[round].Operations || tcp[round].Allocations >= stock[round].Allocations {
			t.Errorf("round %d: stock has %+v, and tcp %+v", round, stock[round], tcp[round])
		}
	}
}

// The other trial would take hours, so this returns only if that is killed.
func TestFailedTrialEndsASlicedRound(t *testing.T) {
	if pauseSignal == nil {
		t.Skip("this system cannot pause a process")
	}
	t.Parallel()
	opts := mustParse(t, "-workload unary -size 1"+tiny+" -duration 1h -slice 5ms")
	specs := slices.Repeat([]trial.Spec{{Case: opts.cases()[0], Settings: opts.settings}}, 2)
	specs[0].Contender, specs[1].Contender = "stock", "absent"
	if _, err := runSliced(t.Context(), specs, io.Discard); err == nil || !strings.HasPrefix(err.Error(), "absent: ") {
		t.Errorf("got %v, want the second trial's error", err)
	}
}

func TestTransportSettings(t *testing.T) {
	t.Parallel()
	measureAll(t, 6, "-contenders stock,scoped,tcp -workload pingpong,stream -size 33000 -tls -socket-buffer 256KiB"+
		" -read-buffer 64KiB -write-buffer 64KiB -stream-window 256KiB -conn-window 1MiB -private-write-buffer"+tiny)
}

func TestTLSOnEveryKindOfConnection(t *testing.T) {
	t.Parallel()
	measureAll(t, 2*2*3, "-contenders stock,stock-tuned,scoped-creds -workload unary,export -size 33000 -shape otlp-5k -tls=both"+tiny)
}

func TestFileTransfer(t *testing.T) {
	t.Parallel()
	content, path := bytes.Repeat([]byte("0123456"), 100_000), filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	results := measureAll(t, 23, "-workload file"+everyone+tiny, "-file", path)
	for _, entry := range results.Cases[0].Entries {
		s := entry.Samples[0]
		if s.SHA256 != fmt.Sprintf("%x", sha256.Sum256(content)) || s.PayloadBytes != 2*s.Operations*int64(len(content)) {
			t.Errorf("%s: %+v", entry.Contender, s)
		}
	}
}

func TestCompressedSizeFollowsTheContent(t *testing.T) {
	t.Parallel()
	results := measureAll(t, 12, "-contenders stock,scoped,floor -workload unary -size 64KiB -compression gzip,zstd,snappy -content text,random"+tiny)
	for _, c := range results.Cases {
		low, high := 0.99, 1.02
		if c.Content == trial.Text {
			low, high = 0.1, 0.6
		}
		for _, entry := range c.Entries {
			if share := entry.Samples[0].CompressedShare; share < low || share > high {
				t.Errorf("%s compressed %s to %.3f of its size, want %v to %v", entry.Contender, report.Title(c.Case), share, low, high)
			}
		}
	}
}

func TestIdleConnectionsShowTheirBuffers(t *testing.T) {
	t.Parallel()
	const buffer = 256 << 10
	rows, err := measureIdle(t.Context(), mustParse(t, "-suite idle -tls=false -idle 20 -contenders stock -size 1KiB -private-write-buffer -write-buffer 256KiB"), io.Discard)
	if err != nil || len(rows) != 2 {
		t.Fatalf("got %d rows, %v; want 2", len(rows), err)
	}
	plain, tuned := rows[0].Costs[0], rows[1].Costs[0]
	if extra := tuned.Heap - plain.Heap; plain.Heap <= 0 || extra < 2*buffer*9/10 {
		t.Errorf("a connection weighs %+v, and %+v with a private write buffer at each end", plain, tuned)
	}
	if runtime.GOOS == "linux" && plain.KernelLimit <= 0 {
		t.Errorf("the kernel's limits were not read: %+v", plain)
	}
}

func TestDefaultFileExists(t *testing.T) {
	path, err := compilerPath(t.Context())
	if err == nil {
		_, err = readableFile(path)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestOutputsAndLoad(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	var measured, loaded, progress strings.Builder
	opts := mustParse(t, "-contenders stock,scoped -workload unary -size 2KiB"+tiny+" -repeats 2 -duration 50ms -live-heap 1MiB",
		"-json", in("run.json"), "-cpuprofile", dir)
	if err := run(t.Context(), opts, &measured, &progress); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(progress.String(), "[1/1] unary 2KiB") || !strings.Contains(progress.String(), "....") {
		t.Errorf("the progress was %q", progress.String())
	}
	if profiles, _ := filepath.Glob(in("*.prof")); len(profiles) != 4 {
		t.Errorf("the profiles are %q, want 4", profiles)
	}

	opts = mustParse(t, "", "-load", in("run.json"), "-svg", in("run.svg"), "-benchfmt", in("run.txt"))
	if err := run(t.Context(), opts, &loaded, io.Discard); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(measured.String(), "1.00×") || loaded.String() != measured.String() {
		t.Errorf("measured:\n%s\nloaded:\n%s", &measured, &loaded)
	}
	for name, want := range map[string]string{"run.svg": "</svg>", "run.txt": "contender=scoped"} {
		if got, err := os.ReadFile(in(name)); !strings.Contains(string(got), want) {
			t.Errorf("%s holds %q, %v; want %q in it", name, got, err, want)
		}
	}
}

// cancelAt ends a run when its progress shows some text.
type cancelAt struct {
	text   string
	cancel context.CancelFunc
}

func (c cancelAt) Write(p []byte) (int, error) {
	if strings.Contains(string(p), c.text) {
		c.cancel()
	}
	return len(p), nil
}

func TestInterruptedRunShowsFinishedCases(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var table strings.Builder
	err := run(ctx, mustParse(t, "-contenders stock -workload unary -size 1,2"+tiny), &table, cancelAt{"[2/2]", cancel})
	if !errors.Is(err, context.Canceled) || !strings.Contains(table.String(), "unary 1B") || strings.Contains(table.String(), "unary 2B") {
		t.Errorf("got %v after:\n%s", err, &table)
	}
}

func TestEveryShape(t *testing.T) {
	names := shapes.Names(shapes.Awkward)
	measureAll(t, 2*len(names), "-workload decode,encode -contenders exact -shape "+strings.Join(names, ",")+tiny)
}
