package main

import (
	"fmt"
	"io"
	"runtime"
	"time"
)

// A meter measures the time that passes and the bytes that the process allocates.
type meter struct {
	started         time.Time
	allocatedBefore uint64
}

func startMeter() meter {
	return meter{started: time.Now(), allocatedBefore: totalAllocated()}
}

func totalAllocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

// summary describes a transfer of size bytes that began with the meter.
func (m meter) summary(size int64) string {
	elapsed := max(time.Since(m.started), time.Microsecond).Seconds()
	allocated := int64(totalAllocated() - m.allocatedBefore)
	text := fmt.Sprintf("%s in %.2fs (%.0f MB/s), allocated %s",
		formatBytes(size), elapsed, float64(size)/1e6/elapsed, formatBytes(allocated))
	if size >= 1<<20 { // below that, the connection's fixed costs are all there is to see
		text += fmt.Sprintf(" (%.2f%% of the size)", 100*float64(allocated)/float64(size))
	}
	return text
}

const redrawInterval = 100 * time.Millisecond

// A progress is a console line that counts the bytes written to it.
type progress struct {
	console     io.Writer
	label       string
	done, total int64 // total is 0 if unknown
	meter       meter
	drawnAt     time.Time
	width       int // of the widest text drawn, which later text must cover
}

func startProgress(console io.Writer, label string, total int64) *progress {
	return &progress{console: console, label: label, total: total, meter: startMeter()}
}

func (p *progress) Write(data []byte) (int, error) {
	p.done += int64(len(data))
	if time.Since(p.drawnAt) >= redrawInterval {
		text := formatBytes(p.done)
		if p.total > 0 {
			text += fmt.Sprintf(" of %s (%d%%)", formatBytes(p.total), 100*p.done/p.total)
		}
		p.draw(text)
	}
	return len(data), nil
}

// end finishes the line, with a summary if the transfer succeeded.
func (p *progress) end(err error) {
	if err == nil {
		p.draw(p.meter.summary(p.done))
	}
	if p.width > 0 {
		fmt.Fprintln(p.console)
	}
}

func (p *progress) draw(text string) {
	p.drawnAt, p.width = time.Now(), max(p.width, len(text))
	fmt.Fprintf(p.console, "\r%s: %-*s", p.label, p.width, text)
}

func formatBytes(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%.2f GiB", float64(n)/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	case n >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%d B", n)
}
