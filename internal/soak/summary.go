package main

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
)

// A tally counts what a run did, from any goroutine.
type tally struct {
	methods  [len(methods)]atomic.Int64
	outcomes [len(outcomes)]atomic.Int64
	faults   [len(faults)]atomic.Int64
	sources  [len(sources)]atomic.Int64

	behaviours      [len(behaviours)]atomic.Int64
	stacks, doubled atomic.Int64

	servers, links, securedLinks atomic.Int64

	verifiedBytes           atomic.Int64
	compressed, holds, kept atomic.Int64
	loans                   atomic.Int64
	wraps, wrapsDone        atomic.Int64
}

func (s *soak) summarize(out io.Writer, residues []residue) {
	t := &s.tally
	line := func(label, text string) { fmt.Fprintf(out, "%-9s %s\n", label, text) }
	var recycled, reclaimed uint64
	for _, site := range s.sites {
		stats := site.recycler.Stats()
		reclaimed += stats.Reclaim.ReusedBytes
		for _, m := range stats.Methods {
			recycled += m.Recycled
		}
	}

	fmt.Fprintln(out)
	line("calls", fmt.Sprintf("%d in %v: %s; %d compressed", s.lastCall.Load(), s.elapsed(), list(methods[:], t.methods[:]), t.compressed.Load()))
	line("outcomes", list(outcomes[:], t.outcomes[:]))
	line("faults", list(faults[noFault+1:], t.faults[noFault+1:]))
	line("links", fmt.Sprintf("%d to %d servers; %d under TLS", t.links.Load(), t.servers.Load(), t.securedLinks.Load()))
	line("layers", fmt.Sprintf("%s; in %d stacks, %d with rebuf's options twice",
		list(behaviours[:], t.behaviours[:]), t.stacks.Load(), t.doubled.Load()))
	line("payloads", fmt.Sprintf("%s; %d through Hold", list(sources[:], t.sources[:]), t.holds.Load()))
	line("verified", fmt.Sprintf("%s in all checks; %d kept payloads checked again later, %d of them Loans",
		mebibytes(t.verifiedBytes.Load()), t.kept.Load(), t.loans.Load()))
	line("wraps", fmt.Sprintf("%d made, %d callbacks", t.wraps.Load(), t.wrapsDone.Load()))
	line("reuse", fmt.Sprintf("%d scopes recycled, %s reused through the collector", recycled, mebibytes(int64(reclaimed))))
	if len(residues) > 0 {
		early, late := residues[0], residues[len(residues)-1]
		line("early", fmt.Sprintf("%v, after %d calls", early, early.calls))
		line("late", fmt.Sprintf("%v, after %d calls", late, late.calls))
	}
}

func list(choices []choice, counts []atomic.Int64) string {
	parts := make([]string, len(choices))
	for i, c := range choices {
		parts[i] = fmt.Sprintf("%s %d", c.name, counts[i].Load())
	}
	return strings.Join(parts, ", ")
}

func mebibytes(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
