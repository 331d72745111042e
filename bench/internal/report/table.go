package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rebuf/rebuf/bench/internal/sizes"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

type column struct {
	heading    string
	of         metric
	format     func(float64) string
	withSpread bool
	byClock    bool // it means nothing for a trial that was paused
}

var allColumns = []column{
	{heading: "ops/s", of: opsPerSecond, format: formatNumber, withSpread: true, byClock: true},
	{heading: "MB/s", of: mbPerSecond, format: formatNumber, byClock: true},
	{heading: "CPU/op", of: cpuPerOp, format: formatNanos, withSpread: true},
	{heading: "peak RSS", of: peakRSS, format: formatBytes},
	{heading: "B/op", of: bytesPerOp, format: formatBytes},
	{heading: "allocs/op", of: allocsPerOp, format: func(n float64) string { return fmt.Sprintf("%.1f", n) }},
	{heading: "p50", of: p50, format: formatNanos, byClock: true},
	{heading: "p90", of: p90, format: formatNanos, byClock: true},
	{heading: "p99", of: p99, format: formatNanos, byClock: true},
	{heading: "GCs", of: collections, format: formatCollections},
}

// extraColumn returns the last column, which only some cases have.
func extraColumn(c trial.Case) (_ column, found bool) {
	switch {
	case c.Workload == trial.Export:
		return column{heading: "client's CPU/op", of: clientCPU, format: formatNanos}, true
	case c.Compression != trial.Uncompressed:
		return column{heading: "compressed", of: compressedPercent, format: func(n float64) string { return fmt.Sprintf("%.1f%%", n) }}, true
	}
	return column{}, false
}

// WriteTable writes each case's medians, in columns that line up across cases.
func WriteTable(w io.Writer, run Run) error {
	columns := slices.DeleteFunc(slices.Clone(allColumns), func(c column) bool { return c.byClock && run.Settings.Slice != 0 })
	headings := []string{""}
	for _, column := range columns {
		headings = append(headings, column.heading)
	}
	headings = append(headings, "vs "+trial.Baseline)

	blocks, widths := make([][][]string, len(run.Cases)), make([]int, len(headings)+1)
	for i, c := range run.Cases {
		blocks[i] = [][]string{headings}
		if extra, found := extraColumn(c.Case); found {
			blocks[i][0] = append(slices.Clip(headings), extra.heading)
		}
		for _, entry := range c.Entries {
			blocks[i] = append(blocks[i], c.row(entry, columns))
		}
		for _, row := range blocks[i] {
			for j, cell := range row {
				widths[j] = max(widths[j], utf8.RuneCountInString(cell))
			}
		}
	}

	var out strings.Builder
	fmt.Fprintf(&out, "%s\n%s; client and server in one process\n", run.Environment.label(), transportLabel(run.Settings.Transport))
	for i, c := range run.Cases {
		fmt.Fprintf(&out, "\n%s\n", Title(c.Case))
		for _, row := range blocks[i] {
			fmt.Fprintf(&out, "  %-*s", widths[0], row[0])
			for j := 1; j < len(row); j++ {
				fmt.Fprintf(&out, "  %*s", widths[j], row[j])
			}
			out.WriteByte('\n')
		}
		for _, entry := range c.Entries {
			if m := entry.Match; m.GCPercent != 0 {
				fmt.Fprintf(&out, "  %s has GOGC=%d, aiming at %s's %s\n", entry.Contender, m.GCPercent, m.Contender, formatBytes(float64(m.PeakRSS)))
			}
			for _, control := range trial.ControlsOf(entry.Contender) {
				out.WriteString(c.costOver(control, entry))
			}
			if entry.Contender == trial.Baseline && entry.summarize(collections).low < float64(run.Settings.Collections) {
				fmt.Fprintf(&out, "  A trial of %s saw fewer than %d collections. Raise -duration before you quote this.\n",
					trial.Baseline, run.Settings.Collections)
			}
		}
		if c.Workload == trial.Export {
			out.WriteString("  The client is another process. All but the last column is the server's.\n")
		}
		if s := c.Entries[0].Samples[0]; s.SHA256 != "" {
			fmt.Fprintf(&out, "  %s up and down; SHA-256 verified: %s\n", formatBytes(float64(s.PayloadBytes/s.Operations/2)), s.SHA256)
		}
	}
	fmt.Fprintf(&out, "\nMedians of %s of about %v; ± is half their range. \"vs %s\" is %[3]s's CPU/op over the row's, round by round: higher is better.\n",
		plural(len(run.Cases[0].Entries[0].Samples), "trial"), run.Settings.Duration, trial.Baseline)
	out.WriteString("GCs below 1 are the share of a collection that the row's garbage will cause, and CPU/op includes its cost.\n")
	for _, legend := range legends {
		if slices.ContainsFunc(run.Cases[0].Entries, func(e Entry) bool { return e.Contender == legend.contender }) {
			fmt.Fprintf(&out, "%s %s.\n", legend.contender, legend.meaning)
		}
	}
	if slice := run.Settings.Slice; slice != 0 {
		fmt.Fprintf(&out, "The trials of a round ran together, each for %v in turn.\n", slice)
	}
	if budget := run.Settings.ReclaimBudget; budget != 0 {
		fmt.Fprintf(&out, "The budget of reclaim is %s.\n", sizes.Format(budget))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

var legends = []struct{ contender, meaning string }{
	{"stock-tuned", "is stock gRPC with its best buffer pool and its best read and write buffers"},
	{"exact", "is Install alone, which asks nothing of your code"},
	{"bulk", "adds WithBulkAllocation"},
	{"scoped", "names the method"},
	{"scoped-creds", "is scoped with ServerCredentials and DialCredentials"},
}

// costOver returns a line that compares entry with a control, or "" if the case lacks that control.
func (c Comparison) costOver(control string, entry Entry) string {
	ratio, ok := c.efficiencyAgainst(control, entry)
	if !ok {
		return ""
	}
	percent := func(efficiency float64) float64 { return 100/efficiency - 100 }
	return fmt.Sprintf("  %s takes %+.1f%% CPU/op over %s (%.2f×); its rounds range from %+.1f%% to %+.1f%%\n",
		entry.Contender, percent(ratio.median), control, ratio.median, percent(ratio.high), percent(ratio.low))
}

func (c Comparison) row(entry Entry, columns []column) []string {
	cells := []string{entry.Contender}
	for _, column := range columns {
		s := entry.summarize(column.of)
		cell := column.format(s.median)
		if column.withSpread && len(entry.Samples) > 1 {
			cell += fmt.Sprintf(" %4s", fmt.Sprintf("±%.0f%%", 100*s.spread()))
		}
		cells = append(cells, cell)
	}
	versus := "-"
	if ratio, ok := c.efficiency(entry); ok {
		versus = fmt.Sprintf("%.2f×", ratio.median)
	}
	cells = append(cells, versus)
	if extra, found := extraColumn(c.Case); found {
		cells = append(cells, extra.format(entry.summarize(extra.of).median))
	}
	return cells
}

// formatNumber keeps three digits, or all those before the point.
func formatNumber(n float64) string {
	decimals := 0
	switch {
	case n < 9.995:
		decimals = 2
	case n < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(n, 'f', decimals, 64)
}

func formatCollections(n float64) string {
	if n < 1 {
		return fmt.Sprintf("%.2f", n)
	}
	return fmt.Sprintf("%.0f", n)
}

func formatNanos(n float64) string { return formatScaled(n, 1000, "ns", "µs", "ms", "s") }
func formatBytes(n float64) string { return formatScaled(n, 1024, "B", "KiB", "MiB", "GiB") }

func formatScaled(n, step float64, units ...string) string {
	if math.Round(n) < step {
		return fmt.Sprintf("%.0f%s", n, units[0])
	}
	for math.Round(n) >= step && len(units) > 1 {
		n, units = n/step, units[1:]
	}
	return formatNumber(n) + units[0]
}
