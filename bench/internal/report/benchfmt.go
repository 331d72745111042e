package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/rebuf/rebuf/bench/internal/sizes"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

var benchmarkUnits = []struct {
	name    string
	of      metric
	byClock bool // as a column's
}{
	{"ns/op", timePerOp, true}, {"MB/s", mbPerSecond, true},
	{"cpu-ns/op", cpuPerOp, false}, {"B/op", bytesPerOp, false}, {"allocs/op", allocsPerOp, false},
	{"p50-ns", p50, true}, {"p90-ns", p90, true}, {"p99-ns", p99, true},
	{"GCs", collections, false}, {"peak-RSS-B", peakRSS, false},
}

// BenchmarkName names a contender on a case in key=value parts, which
// benchstat can turn into rows and columns.
func BenchmarkName(c trial.Case, contender string) string {
	payload := fmt.Sprintf("request=%s/response=%s", c.Request, c.Response)
	if c.Workload == trial.File {
		payload = "file=" + strings.Join(strings.Fields(payloadLabel(c)), "_")
	}
	if c.Workload.OnShape() {
		payload = "shape=" + c.Shape
	}
	if c.Content != trial.Random || c.Compression != trial.Uncompressed {
		payload += fmt.Sprintf("/content=%s/compression=%s", c.Content, c.Compression)
	}
	if c.FillStep != 0 {
		payload += "/fill=" + sizes.Format(c.FillStep)
	}
	if c.TLS {
		payload += "/tls=true"
	}
	heap := sizes.Format(c.LiveHeap)
	if c.FlatHeap {
		heap += "_flat"
	}
	return fmt.Sprintf("workload=%s/%s/calls=%d/conns=%d/heap=%s/contender=%s",
		c.Workload, payload, c.Concurrency, c.Connections, heap, contender)
}

// WriteBenchfmt writes each sample as a line of Go's benchmark format.
func WriteBenchfmt(w io.Writer, run Run) error {
	var out strings.Builder
	env := run.Environment
	fmt.Fprintf(&out, "goos: %s\ngoarch: %s\ncpu: %s\ngo: %s\ngrpc: %s\nprotobuf: %s\ntransport: %s\n",
		env.OS, env.Arch, env.CPU, env.Go, env.GRPC, env.Protobuf, transportLabel(run.Settings.Transport))
	for _, c := range run.Cases {
		for _, entry := range c.Entries {
			for _, s := range entry.Samples {
				// The suffix also keeps benchstat from mistaking the end of a name for one.
				fmt.Fprintf(&out, "BenchmarkRPC/%s-%d\t%d", BenchmarkName(c.Case, entry.Contender), env.Procs, s.Operations)
				for _, unit := range benchmarkUnits {
					if !unit.byClock || run.Settings.Slice == 0 {
						fmt.Fprintf(&out, "\t%.2f %s", unit.of(s), unit.name)
					}
				}
				if c.Compression != trial.Uncompressed {
					fmt.Fprintf(&out, "\t%.2f compressed-%%", compressedPercent(s))
				}
				out.WriteByte('\n')
			}
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}
