package report

import (
	"fmt"
	"html"
	"io"
	"strings"

	"github.com/rebuf/rebuf/bench/internal/trial"
)

// The chart's measures, in pixels. It has a panel for each case, two to a row.
const (
	margin       = 20.0
	panelWidth   = 390.0
	labelWidth   = 150.0
	longestBar   = 185.0
	barHeight    = 18.0
	barSpacing   = 24.0
	titleHeight  = 30.0
	headerHeight = 44.0
	panelsPerRow = 2
)

// colour picks out rebuf's three levels.
func colour(contender string) string {
	switch contender {
	case "scoped":
		return "#0060a8"
	case "bulk":
		return "#4a96cf"
	case "exact":
		return "#9ccbec"
	}
	return "#9a9a9a"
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
	c.text(margin, 30, `font-size="16" font-weight="bold"`, "Messages handled for the same CPU time (longer is better)")
	rowHeight := titleHeight + float64(mostBars)*barSpacing + 8
	bottom := 0.0
	for i, compared := range run.Cases {
		column, row := i%panelsPerRow, i/panelsPerRow
		top := headerHeight + float64(row)*rowHeight
		c.panel(margin+float64(column)*panelWidth, top, chartTitle(run, compared.Case), compared)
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

func (c *canvas) panel(left, top float64, title string, compared Comparison) {
	c.text(left, top+20, `font-weight="bold"`, title)
	for i, entry := range compared.Entries {
		ratio, _ := compared.efficiency(entry)
		y, length := top+titleHeight+float64(i)*barSpacing, ratio.median*c.barScale
		c.text(left, y+14, "", plainName(entry.Contender))
		fmt.Fprintf(&c.body, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.0f" fill="%s"/>`+"\n",
			left+labelWidth, y, length, barHeight, colour(entry.Contender))
		c.text(left+labelWidth+length+6, y+14, "", fmt.Sprintf("%.1f×", ratio.median))
	}
}

func (c *canvas) text(x, y float64, attributes, text string) {
	fmt.Fprintf(&c.body, `<text x="%.1f" y="%.1f" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}
