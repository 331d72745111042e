package report

import (
	"bytes"
	"encoding/xml"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rebuf/rebuf/bench/internal/sizes"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

// entry has a sample of 1,000 operations for each CPU time per operation, in µs.
func entry(contender string, cpuMicros ...int) Entry {
	e := Entry{Contender: contender}
	for _, cpu := range cpuMicros {
		e.Samples = append(e.Samples, trial.Sample{
			Operations: 1000, PayloadBytes: 66e6, Elapsed: 2 * time.Second, CPU: time.Duration(cpu) * time.Millisecond,
			AllocatedBytes: 2048_000, Allocations: 12_500, Collections: 7,
			P50: 900, P90: 1500 * time.Microsecond, P99: 2 * time.Second, PeakRSS: 200 << 20,
		})
	}
	return e
}

func exampleRun(t *testing.T) Run {
	t.Helper()
	mix, err := sizes.ParseMix("33000")
	if err != nil {
		t.Fatal(err)
	}
	file := entry("stock", 10, 10, 10)
	file.Samples[0].SHA256 = "abc123"
	return Run{
		Environment: Environment{Go: "go1.26", GRPC: "1.86.0", OS: "linux", Arch: "arm64", Procs: 2},
		Settings:    trial.Settings{Duration: 2 * time.Second, Transport: trial.Transport{WriteBuffer: 256 << 10}},
		Cases: []Comparison{
			{
				Case:    trial.Case{Workload: trial.Unary, Request: mix, Response: mix, Concurrency: 8, Connections: 1, LiveHeap: 128 << 20},
				Entries: []Entry{entry("scoped", 40, 30, 50), entry("stock", 100, 120, 90)},
			},
			{
				Case:    trial.Case{Workload: trial.File, File: "dir/a <b>&c", Concurrency: 1, Connections: 1},
				Entries: []Entry{file},
			},
		},
	}
}

func render(t *testing.T, write func(io.Writer, Run) error, run Run) string {
	t.Helper()
	var out bytes.Buffer
	if err := write(&out, run); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// wantLines ignores the spacing within each line.
func wantLines(t *testing.T, output string, want ...string) {
	t.Helper()
	var lines []string
	for line := range strings.Lines(output) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	for _, line := range want {
		if !slices.Contains(lines, line) {
			t.Errorf("no line %q in:\n%s", line, output)
		}
	}
}

func TestSummary(t *testing.T) {
	for _, test := range []struct {
		micros []int
		want   summary
		spread float64
	}{
		{[]int{5}, summary{5e3, 5e3, 5e3}, 0},
		{[]int{9, 1, 2}, summary{1e3, 2e3, 9e3}, 2},
		{[]int{6, 2, 12, 4}, summary{2e3, 5e3, 12e3}, 1},
		{[]int{0, 0}, summary{}, 0},
	} {
		if got := entry("x", test.micros...).summarize(cpuPerOp); got != test.want || got.spread() != test.spread {
			t.Errorf("%d: got %+v with spread %v, want %+v with %v", test.micros, got, got.spread(), test.want, test.spread)
		}
	}
}

func TestTable(t *testing.T) {
	wantLines(t, render(t, WriteTable, exampleRun(t)),
		"TCP on loopback, 256KiB write buffer; client and server in one process",
		"unary 33000B, 8 calls on 1 connection, 128MiB live heap",
		"ops/s MB/s CPU/op peak RSS B/op allocs/op p50 p90 p99 GCs vs stock",
		"scoped 500 ±0% 33.0 40.0µs ±25% 200MiB 2.00KiB 12.5 900ns 1.50ms 2.00s 7 2.50×",
		"stock 500 ±0% 33.0 100µs ±15% 200MiB 2.00KiB 12.5 900ns 1.50ms 2.00s 7 1.00×",
		"32.2KiB up and down; SHA-256 verified: abc123",
	)
}

func TestRatiosPairTheTrialsOfARound(t *testing.T) {
	c := Comparison{Entries: []Entry{entry("stock", 100, 300, 120), entry("scoped", 50, 100, 120)}}
	if got, ok := c.efficiency(c.Entries[1]); !ok || got != (summary{low: 1, median: 2, high: 3}) {
		t.Errorf("got %+v, %t; want ratios of 1, 2 and 3", got, ok)
	}
}

func TestSlicedRunReportsNothingByTheClock(t *testing.T) {
	run := exampleRun(t)
	run.Settings.Slice = 20 * time.Millisecond
	wantLines(t, render(t, WriteTable, run),
		"CPU/op peak RSS B/op allocs/op GCs vs stock",
		"scoped 40.0µs ±25% 200MiB 2.00KiB 12.5 7 2.50×",
		"The trials of a round ran together, each for 20ms in turn.",
	)
	if output := render(t, WriteBenchfmt, run); !strings.Contains(output, "\t1000\t30000.00 cpu-ns/op") || strings.Contains(output, "p99") {
		t.Errorf("want CPU time alone in:\n%s", output)
	}
}

func TestNoRatioWithoutStock(t *testing.T) {
	run := exampleRun(t)
	run.Cases[0].Entries = []Entry{entry("scoped", 40)}
	wantLines(t, render(t, WriteTable, run), "scoped 500 33.0 40.0µs 200MiB 2.00KiB 12.5 900ns 1.50ms 2.00s 7 -")
	if err := WriteChart(io.Discard, run); err == nil {
		t.Error("WriteChart drew ratios without a baseline")
	}
}

func TestCompressionAndCalibrationAreReported(t *testing.T) {
	run, matched := exampleRun(t), entry(trial.SameRSS, 40)
	matched.Samples[0].CompressedShare, matched.Match = 0.25, RSSMatch{GCPercent: 350, Contender: "reclaim", PeakRSS: 190 << 20}
	c := &run.Cases[0]
	c.Content, c.Compression, c.Entries = trial.Text, trial.Zstd, []Entry{matched}
	wantLines(t, render(t, WriteTable, run),
		"unary 33000B text zstd, 8 calls on 1 connection, 128MiB live heap",
		"ops/s MB/s CPU/op peak RSS B/op allocs/op p50 p90 p99 GCs vs stock compressed",
		"stock-same-rss 500 33.0 40.0µs 200MiB 2.00KiB 12.5 900ns 1.50ms 2.00s 7 - 25.0%",
		"stock-same-rss has GOGC=350, aiming at reclaim's 190MiB",
	)
	if output := render(t, WriteBenchfmt, run); !strings.Contains(output, "/content=text/compression=zstd/") || !strings.Contains(output, "25.00 compressed-%") {
		t.Errorf("no compression in:\n%s", output)
	}
}

func TestIdleTable(t *testing.T) {
	var out strings.Builder
	c := exampleRun(t).Cases[0].Case
	c.Connections = 200
	secured := c
	secured.TLS = true
	err := WriteIdleTable(&out, Environment{}, []IdleRow{
		{Case: c, Contender: "stock", Costs: []trial.IdleCost{{Heap: 1024, Stacks: 2048}, {Heap: 3072, Stacks: 2048}}},
		{Case: secured, Contender: "stock", Costs: []trial.IdleCost{{Heap: 100, Kernel: 4096, KernelLimit: 1 << 20}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	wantLines(t, out.String(), "stock 33000B 2.00KiB 2.00KiB - - TCP on loopback", "stock 33000B under TLS 100B 0B 4.00KiB 1.00MiB TCP on loopback")
}

func TestBenchfmt(t *testing.T) {
	output := render(t, WriteBenchfmt, exampleRun(t))
	wantLines(t, output, "goarch: arm64",
		"BenchmarkRPC/workload=unary/request=33000B/response=33000B/calls=8/conns=1/heap=128MiB/contender=scoped-2 1000"+
			" 2000000.00 ns/op 33.00 MB/s 30000.00 cpu-ns/op 2048.00 B/op 12.50 allocs/op"+
			" 900.00 p50-ns 1500000.00 p90-ns 2000000000.00 p99-ns 7.00 GCs 209715200.00 peak-RSS-B")
	if n := strings.Count(output, "\nBenchmark"); n != 9 || !strings.Contains(output, "/file=a_<b>&c/") {
		t.Errorf("want 9 results, with no space in a name; got %d:\n%s", n, output)
	}
}

func TestJSON(t *testing.T) {
	want := exampleRun(t)
	if got, err := ParseJSON([]byte(render(t, WriteJSON, want))); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read back %+v, %v; want %+v", got, err, want)
	}
	const sample = `{"operations":1,"elapsed_ns":1}`
	for _, bad := range []string{
		``, `[]`, `{}`, `{"cases":[{}]}`, `{"cases":[{"entries":[{}]}]}`,
		`{"cases":[{"entries":[{"samples":[{}]}]}]}`, `{"cases":[{"request":"big"}]}`,
		`{"cases":[{"entries":[{"samples":[` + sample + `]},{"samples":[` + sample + `,` + sample + `]}]}]}`,
	} {
		if _, err := ParseJSON([]byte(bad)); err == nil {
			t.Errorf("ParseJSON accepted %q", bad)
		}
	}
}

func TestChart(t *testing.T) {
	var chart struct {
		Texts []string `xml:"text"`
		Rects []struct {
			Width float64 `xml:"width,attr"`
			Fill  string  `xml:"fill,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(render(t, WriteChart, exampleRun(t))), &chart); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"rebuf, scoped", "2.5×, 200 MiB", "unary 33000B", "file a <b>&c"} {
		if !slices.Contains(chart.Texts, want) {
			t.Errorf("no label %q among %q", want, chart.Texts)
		}
	}
	lengths := map[string][]float64{}
	for _, rect := range chart.Rects {
		lengths[rect.Fill] = append(lengths[rect.Fill], rect.Width)
	}
	if ratio := lengths[colour("scoped")][0] / lengths[colour("stock")][0]; math.Abs(ratio-2.5) > 0.01 {
		t.Errorf("scoped's bar is %.2f times stock's, want 2.5", ratio)
	}
}

func TestCostOverControl(t *testing.T) {
	c := Comparison{Entries: []Entry{entry("options", 1000, 2000, 1000), entry("survey", 1010, 1980, 1050)}}
	const want = "  survey takes +1.0% CPU/op over options (0.99×); its rounds range from -1.0% to +5.0%\n"
	if got := c.costOver("options", c.Entries[1]); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := c.costOver("scoped", c.Entries[0]); got != "" {
		t.Errorf("a case that lacks the control has the line %q", got)
	}
}

func TestChartPairsTheTwoHeaps(t *testing.T) {
	run := exampleRun(t)
	run.Cases[0].TLS = true
	run.Cases[1] = Comparison{Case: run.Cases[0].Case, Entries: []Entry{entry("scoped", 100), entry("stock", 120)}}
	run.Cases[1].FlatHeap = true
	chart := render(t, WriteChart, run)
	if strings.Count(chart, ">unary 33000B under TLS<") != 1 || !strings.Contains(chart, ">2.5×, 1.2×, 200 MiB<") {
		t.Errorf("want one panel with both ratios in:\n%s", chart)
	}
}

func TestTableSaysHowFarCollectionsWereCovered(t *testing.T) {
	const warning = "A trial of stock saw fewer than 8 collections. Raise -duration before you quote this."
	run, frugal := exampleRun(t), entry("scoped", 40)
	frugal.Samples[0].Collections, frugal.Samples[0].ChargedCollections = 0, 0.25
	run.Cases[0].Entries = []Entry{frugal, entry("stock", 100)}
	run.Settings.Collections = 8
	wantLines(t, render(t, WriteTable, run), warning, "scoped 500 33.0 40.0µs 200MiB 2.00KiB 12.5 900ns 1.50ms 2.00s 0.25 2.50×")
	run.Settings.Collections = 7
	if table := render(t, WriteTable, run); strings.Contains(table, "Raise -duration") {
		t.Errorf("a warning for enough collections in:\n%s", table)
	}
}
