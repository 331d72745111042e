package report

import (
	"fmt"
	"html"
	"io"
	"slices"
	"strings"

	"github.com/rebuf/rebuf/bench/internal/trial"
)

// The chart's measures, in pixels. It has a panel for each case, two to a row.
const (
	margin       = 20.0
	panelWidth   = 460.0
	labelWidth   = 145.0
	longestBar   = 160.0
	barHeight    = 18.0
	barSpacing   = 24.0
	titleHeight  = 30.0
	headerHeight = 56.0
	panelsPerRow = 2
)

// colour picks out rebuf's three levels.
func colour(contender string) string {
	switch contender {
	case "scoped-creds":
		return "#003c6b"
	case "scoped":
		return "#0060a8"
	case "bulk":
		return "#4a96cf"
	case "exact":
		return "#9ccbec"
	}
	return "#9a9a9a"
}

// A panel is a case, and the same case on a heap without pointers if the run has both.
type panel struct {
	Comparison
	flat *Comparison
}

func panelsOf(run Run) (panels []panel) {
	for _, c := range run.Cases {
		withPointers := c.Case
		withPointers.FlatHeap = false
		twin := slices.IndexFunc(panels, func(p panel) bool {
			return Title(p.Case) == Title(withPointers) && len(p.Entries) == len(c.Entries)
		})
		if c.FlatHeap && twin >= 0 {
			panels[twin].flat = &c
		} else {
			panels = append(panels, panel{Comparison: c})
		}
	}
	return panels
}

// WriteChart draws each contender's CPU efficiency against the baseline, as SVG.
func WriteChart(w io.Writer, run Run) error {
	highest, mostBars := 1.0, 0
	for _, c := range run.Cases {
		mostBars = max(mostBars, len(c.Entries))
		for _, entry := range c.Entries {
			ratio, ok := c.efficiency(entry)
			if !ok {
				return fmt.Errorf("%s has no ratio to %s on %s", entry.Contender, trial.Baseline, Title(c.Case))
			}
			highest = max(highest, ratio.median)
		}
	}

	c := canvas{barScale: longestBar / highest}
	c.text(margin, 30, `font-size="16" font-weight="bold"`, "Messages handled for the same CPU time (longer is better), and peak memory")
	panels := panelsOf(run)
	if len(panels) < len(run.Cases) {
		c.text(margin, 50, `fill="#555"`, "The upper bar and the first ratio are on a live heap of pointers. The lower bar and the second are on one without.")
	}
	rowHeight := titleHeight + float64(mostBars)*barSpacing + 8
	bottom := 0.0
	for i, p := range panels {
		column, row := i%panelsPerRow, i/panelsPerRow
		top := headerHeight + float64(row)*rowHeight
		c.panel(margin+float64(column)*panelWidth, top, chartTitle(panels, p.Case), p)
		bottom = top + rowHeight
	}
	c.text(margin, bottom+12, `font-size="11" fill="#555"`, run.Environment.label()+"; "+transportLabel(run.Settings.Transport))

	const frame = `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f"` +
		` font-family="Helvetica, Arial, sans-serif" font-size="13">` + "\n" +
		`<rect width="%.0[1]f" height="%.0[2]f" fill="#fff"/>` + "\n%[3]s</svg>\n"
	_, err := fmt.Fprintf(w, frame, margin+panelsPerRow*panelWidth, bottom+26, c.body.String())
	return err
}

type canvas struct {
	barScale float64 // the length of the baseline's bar
	body     strings.Builder
}

func (c *canvas) panel(left, top float64, title string, p panel) {
	c.text(left, top+20, `font-weight="bold"`, title)
	heaps := []Comparison{p.Comparison}
	if p.flat != nil {
		heaps = append(heaps, *p.flat)
	}
	height := barHeight / float64(len(heaps))
	for i, entry := range p.Entries {
		y := top + titleHeight + float64(i)*barSpacing
		c.text(left, y+14, "", plainName(entry.Contender))
		label, longest := "", 0.0
		for j, heap := range heaps {
			ratio, _ := heap.efficiency(heap.Entries[i])
			length := ratio.median * c.barScale
			fmt.Fprintf(&c.body, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.0f" fill="%s"/>`+"\n",
				left+labelWidth, y+float64(j)*height, length, height-1, colour(entry.Contender))
			label += fmt.Sprintf("%.1f×, ", ratio.median)
			longest = max(longest, length)
		}
		c.text(left+labelWidth+longest+6, y+14, "", fmt.Sprintf("%s%.0f MiB", label, entry.summarize(peakRSS).median/(1<<20)))
	}
}

func (c *canvas) text(x, y float64, attributes, text string) {
	fmt.Fprintf(&c.body, `<text x="%.1f" y="%.1f" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}
