// Package rebufprom exports a [rebuf.Recycler]'s statistics to Prometheus. The
// repository's docs/metrics.md lists the names.
package rebufprom

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/series"
)

// NewCollector returns a collector that reports r's statistics, from one snapshot
// at each scrape. A registry keeps r alive until the collector is unregistered.
//
// The name becomes the label "recycler", and a registry refuses two collectors
// with the same one. NewCollector panics if it is empty or not UTF-8. A nil r
// reports itself as disabled.
func NewCollector(r *rebuf.Recycler, name string) prometheus.Collector {
	if name == "" || !utf8.ValidString(name) {
		panic(fmt.Sprintf("rebufprom: name %q is empty or not UTF-8", name))
	}
	return &collector{
		recycler:   r,
		ofRecycler: newFamilies(series.OfRecycler, name),
		ofMethod:   newFamilies(series.OfMethod, name, "method"),
		ofTraffic:  newFamilies(series.OfTraffic, name, "method"),
	}
}

type collector struct {
	recycler   *rebuf.Recycler
	ofRecycler families[rebuf.Stats]
	ofMethod   families[rebuf.MethodStats]
	ofTraffic  families[rebuf.TrafficStats]
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	c.ofRecycler.describe(descs)
	c.ofMethod.describe(descs)
	c.ofTraffic.describe(descs)
}

func (c *collector) Collect(samples chan<- prometheus.Metric) {
	stats := c.recycler.Stats()
	c.ofRecycler.collect(samples, &stats)
	for method, stats := range stats.Methods {
		c.ofMethod.collect(samples, &stats, method)
	}
	for method, stats := range stats.Traffic {
		c.ofTraffic.collect(samples, &stats, method)
	}
}

type family[S series.Snapshot] struct {
	series.Metric[S]
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

type families[S series.Snapshot] []family[S]

func newFamilies[S series.Snapshot](metrics []series.Metric[S], recycler string, ownerLabels ...string) (all families[S]) {
	for _, m := range metrics {
		name, valueType, labels := strings.ReplaceAll(m.Name, ".", "_"), prometheus.GaugeValue, ownerLabels
		if m.Unit == series.Bytes {
			name += "_bytes"
		}
		if m.Kind == series.Counter {
			name, valueType = name+"_total", prometheus.CounterValue
		}
		if m.Label != "" {
			labels = append(slices.Clip(labels), m.Label)
		}
		all = append(all, family[S]{m, prometheus.NewDesc(name, m.Help, labels, prometheus.Labels{"recycler": recycler}), valueType})
	}
	return all
}

func (all families[S]) describe(descs chan<- *prometheus.Desc) {
	for _, f := range all {
		descs <- f.desc
	}
}

func (all families[S]) collect(samples chan<- prometheus.Metric, stats *S, owner ...string) {
	for _, f := range all {
		for _, s := range f.Series {
			labelValues := owner
			if f.Label != "" {
				labelValues = append(slices.Clip(owner), s.LabelValue)
			}
			sample, err := prometheus.NewConstMetric(f.desc, f.valueType, float64(s.Read(stats)), labelValues...)
			if err != nil { // a method name that is not UTF-8
				sample = prometheus.NewInvalidMetric(f.desc, err)
			}
			samples <- sample
		}
	}
}
