package report

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/rebuf/rebuf/bench/internal/trial"
)

// An IdleRow is one contender's idle connections under one set of transport settings.
type IdleRow struct {
	Case      trial.Case
	Contender string
	Transport trial.Transport
	Costs     []trial.IdleCost // at least one
}

// WriteIdleTable writes each row's medians.
func WriteIdleTable(w io.Writer, env Environment, rows []IdleRow) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\nMemory for each idle connection, both ends together, after a few unary calls\n\n", env.label())
	fmt.Fprintln(table, "\tpayload\theap\tstacks\tkernel\tkernel limit\ttransport")
	for _, row := range rows {
		kernel := "-\t-"
		if row.Costs[0].KernelLimit != 0 {
			kernel = row.median(func(c trial.IdleCost) int64 { return c.Kernel }) + "\t" +
				row.median(func(c trial.IdleCost) int64 { return c.KernelLimit })
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", row.Contender, payloadLabel(row.Case)+securityLabel(row.Case),
			row.median(func(c trial.IdleCost) int64 { return c.Heap }), row.median(func(c trial.IdleCost) int64 { return c.Stacks }),
			kernel, transportLabel(row.Transport))
	}
	return table.Flush()
}

func (r IdleRow) median(of func(trial.IdleCost) int64) string {
	values := make([]float64, len(r.Costs))
	for i, cost := range r.Costs {
		values[i] = float64(of(cost))
	}
	return formatBytes(summarize(values).median)
}
