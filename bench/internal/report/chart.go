package report

import (
	"cmp"
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/rebuf/rebuf/bench/internal/trial"
)

// The chart's measures, in pixels.
const (
	margin      = 20.0
	axisWidth   = 36.0
	minWidth    = 760.0
	barWidth    = 24.0
	groupGap    = 28.0
	plotHeight  = 170.0
	panelHeight = plotHeight + 76
	legendRow   = 20.0
	charWidth   = 7.0 // enough for an average character at the base size
)

// rebuf's modes are the blues.
var colours = map[string]string{
	"stock": "#8c8c8c", "stock-again": "#c4c4c4", "stock-tiers": "#cc79a7", "stock-gogc400": "#e5d84a",
	"vtproto": "#e69f00", "no-rules": "#56b4e9", "scoped": "#0060a8", "floor": "#009e73", "tcp": "#333333",
	trial.SameRSS: "#8a6d3b", "finalizer": "#d55e00", "no-reclaim": "#b3dcf5", "reclaim": "#2a8ad0",
	"scoped-zeroed": "#3d7fb5", "one-copy": "#7fceb9",
}

func colour(contender string) string { return cmp.Or(colours[contender], "#7b3294") }

// A panel is a row of cases that differ only in their payload.
type panel struct {
	title string
	cases []Comparison
}

// WriteChart draws each contender's CPU efficiency against the baseline, as SVG.
func WriteChart(w io.Writer, run Run) error {
	var panels []panel
	var contenders []string
	for _, c := range run.Cases {
		for _, entry := range c.Entries {
			if _, ok := c.efficiency(entry); !ok {
				return fmt.Errorf("%s has no ratio to %s on %s", entry.Contender, trial.Baseline, Title(c.Case))
			}
			if !slices.Contains(contenders, entry.Contender) {
				contenders = append(contenders, entry.Contender)
			}
		}
		title := fmt.Sprintf("%s: %s", c.Workload, loadLabel(c.Case))
		if len(panels) == 0 || panels[len(panels)-1].title != title {
			panels = append(panels, panel{title: title})
		}
		last := &panels[len(panels)-1]
		last.cases = append(last.cases, c)
	}

	c := canvas{width: minWidth}
	for _, p := range panels {
		for _, compared := range p.cases {
			group := max(float64(len(compared.Entries))*barWidth, float64(len(payloadLabel(compared.Case)))*charWidth)
			c.width = max(c.width, 2*margin+axisWidth+float64(len(p.cases))*(group+groupGap))
		}
	}
	c.text(margin, 30, `font-size="17" font-weight="bold"`, "Operations per CPU second, relative to stock gRPC (higher is better)")
	c.text(margin, 50, `fill="#555"`, run.Environment.label())
	c.text(margin, 66, `fill="#555"`, transportLabel(run.Settings.Transport)+"; bars are medians, and whiskers span the trials")
	y := c.legend(92, contenders)
	for _, p := range panels {
		c.panel(y, p)
		y += panelHeight
	}

	_, err := fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" font-family="Helvetica, Arial, sans-serif" font-size="12">`+
		"\n"+`<rect width="%.0[1]f" height="%.0[2]f" fill="#fff"/>`+"\n%[3]s</svg>\n", c.width, y, c.body.String())
	return err
}

type canvas struct {
	width float64
	body  strings.Builder
}

// legend returns the y below it.
func (c *canvas) legend(y float64, contenders []string) float64 {
	x := margin
	for _, name := range contenders {
		width := 32 + float64(len(name))*charWidth
		if x+width > c.width {
			x, y = margin, y+legendRow
		}
		c.rect(x, y-10, 12, 12, colour(name))
		c.text(x+17, y, "", name)
		x += width
	}
	return y + legendRow
}

func (c *canvas) panel(top float64, p panel) {
	highest := 1.0
	for _, compared := range p.cases {
		for _, entry := range compared.Entries {
			ratio, _ := compared.efficiency(entry)
			highest = max(highest, ratio.high)
		}
	}
	step := math.Ceil(highest / 6)
	ticks := int(math.Ceil(highest / step))
	left, right, bottom := margin+axisWidth, c.width-margin, top+40+plotHeight
	yOf := func(ratio float64) float64 { return bottom - plotHeight*ratio/(float64(ticks)*step) }

	c.text(margin, top+14, `font-size="13" font-weight="bold"`, p.title)
	for tick := range ticks + 1 {
		ratio := float64(tick) * step
		c.line(left, yOf(ratio), right, yOf(ratio), "#e2e2e2")
		c.text(left-8, yOf(ratio)+4, `text-anchor="end" fill="#555"`, fmt.Sprintf("%.0f×", ratio))
	}
	c.line(left, yOf(1), right, yOf(1), "#8c8c8c")

	slot := (right - left) / float64(len(p.cases))
	for i, compared := range p.cases {
		centre := left + slot*(float64(i)+0.5)
		c.text(centre, bottom+18, `text-anchor="middle"`, payloadLabel(compared.Case))
		for j, entry := range compared.Entries {
			ratio, _ := compared.efficiency(entry)
			x := centre + barWidth*(float64(j)-float64(len(compared.Entries)-1)/2)
			c.rect(x-barWidth/2+1, yOf(ratio.median), barWidth-2, bottom-yOf(ratio.median), colour(entry.Contender))
			c.line(x, yOf(ratio.low), x, yOf(ratio.high), "#000")
			c.text(x, yOf(ratio.high)-4, `text-anchor="middle" font-size="10"`, fmt.Sprintf("%.1f", ratio.median))
		}
	}
}

func (c *canvas) text(x, y float64, attributes, text string) {
	fmt.Fprintf(&c.body, `<text x="%.1f" y="%.1f" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}

func (c *canvas) rect(x, y, width, height float64, fill string) {
	fmt.Fprintf(&c.body, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n", x, y, width, height, fill)
}

func (c *canvas) line(x1, y1, x2, y2 float64, stroke string) {
	fmt.Fprintf(&c.body, `<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" stroke="%s"/>`+"\n", x1, y1, x2, y2, stroke)
}
