package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rebuf/rebuf/bench/internal/report"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

func (o *options) idleCases() []trial.Case {
	cases := o.payloadCases()
	for i := range cases {
		cases[i].Workload, cases[i].Connections = trial.Idle, o.idleConnections
	}
	return o.withSecurity(cases)
}

// idleTransports returns the default transport, and the flags' if that is another.
func (o *options) idleTransports() []trial.Transport {
	return slices.Compact([]trial.Transport{{}, o.settings.Transport})
}

func (o *options) estimateIdle() (trials int, total time.Duration) {
	const setUp, perConnection = time.Second, 15 * time.Millisecond
	trials = len(o.idleCases()) * len(o.contenders) * len(o.idleTransports()) * o.repeats
	return trials, time.Duration(trials) * (setUp + time.Duration(o.idleConnections)*perConnection)
}

func (o *options) checkIdle() error {
	for _, out := range o.outputs {
		if out.path != "" {
			return fmt.Errorf("-idle writes only a table, so it cannot go with -%s", out.flag)
		}
	}
	if o.loadPath != "" || o.profileDir != "" {
		return errors.New("-idle cannot go with -load or -cpuprofile")
	}
	for _, c := range o.idleCases() {
		for _, name := range o.contenders {
			if name == trial.SameRSS || !trial.Supports(name, c) {
				return fmt.Errorf("-idle cannot weigh %s, which is in -contenders", name)
			}
		}
	}
	return nil
}

func weighIdle(ctx context.Context, o *options, stdout, progress io.Writer) error {
	rows, err := measureIdle(ctx, o, progress)
	fmt.Fprintln(progress)
	if err != nil {
		return err
	}
	return report.WriteIdleTable(stdout, report.CurrentEnvironment(), rows)
}

// measureIdle weighs each contender with the default transport, then with the flags'.
func measureIdle(ctx context.Context, o *options, progress io.Writer) (rows []report.IdleRow, err error) {
	o.announce(progress)
	for _, c := range o.idleCases() {
		spec, err := o.spec(ctx, c)
		if err != nil {
			return nil, err
		}
		for _, spec.Contender = range o.contenders {
			for _, spec.Transport = range o.idleTransports() {
				row := report.IdleRow{Case: c, Contender: spec.Contender, Transport: spec.Transport}
				for range o.repeats {
					sample, err := runInFreshProcess(ctx, spec)
					if err != nil {
						return nil, fmt.Errorf("%s's idle connections: %w", spec.Contender, err)
					}
					row.Costs = append(row.Costs, sample.Idle)
					fmt.Fprint(progress, ".")
				}
				rows = append(rows, row)
			}
		}
	}
	return rows, nil
}
