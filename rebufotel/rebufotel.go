// Package rebufotel exports a [rebuf.Recycler]'s statistics through the
// OpenTelemetry metric API. The repository's docs/metrics.md lists the names.
package rebufotel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/series"
)

const scopeName = "github.com/rebuf/rebuf/rebufotel"

// Register makes provider report r's statistics, from one snapshot at each
// collection. The provider keeps r alive until the result is unregistered.
//
// The name becomes the attribute rebuf.recycler.name, and must not be empty. Give
// each Recycler its own: the SDK merges those that share one. A nil r reports
// itself as disabled.
func Register(provider metric.MeterProvider, r *rebuf.Recycler, name string) (metric.Registration, error) {
	if provider == nil {
		return nil, errors.New("rebufotel: nil MeterProvider")
	}
	if name == "" || !utf8.ValidString(name) {
		return nil, fmt.Errorf("rebufotel: name %q is empty or not UTF-8", name)
	}
	meter := provider.Meter(scopeName)
	ofRecycler, recyclerErr := newInstruments(meter, series.OfRecycler)
	ofMethod, methodErr := newInstruments(meter, series.OfMethod)
	ofTraffic, trafficErr := newInstruments(meter, series.OfTraffic)
	if err := errors.Join(recyclerErr, methodErr, trafficErr); err != nil {
		return nil, err
	}

	recycler := attribute.String("rebuf.recycler.name", name)
	return meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		stats := r.Stats()
		ofRecycler.observe(observer, &stats, recycler)
		for method, stats := range stats.Methods {
			ofMethod.observe(observer, &stats, recycler, methodAttribute(method))
		}
		for method, stats := range stats.Traffic {
			ofTraffic.observe(observer, &stats, recycler, methodAttribute(method))
		}
		return nil
	}, slices.Concat(ofRecycler.observables(), ofMethod.observables(), ofTraffic.observables())...)
}

// methodAttribute leaves out the leading slash, as the RPC conventions do.
func methodAttribute(method string) attribute.KeyValue {
	return attribute.String("rpc.method", strings.TrimPrefix(method, "/"))
}

type instrument[S series.Snapshot] struct {
	series.Metric[S]
	observable metric.Int64Observable
}

type instruments[S series.Snapshot] []instrument[S]

func newInstruments[S series.Snapshot](meter metric.Meter, metrics []series.Metric[S]) (all instruments[S], err error) {
	for _, m := range metrics {
		var observable metric.Int64Observable
		unit, help := metric.WithUnit(m.Unit), metric.WithDescription(m.Help)
		switch m.Kind {
		case series.Counter:
			observable, err = meter.Int64ObservableCounter(m.Name, unit, help)
		case series.Level:
			observable, err = meter.Int64ObservableUpDownCounter(m.Name, unit, help)
		case series.Flag:
			observable, err = meter.Int64ObservableGauge(m.Name, unit, help)
		}
		if err != nil {
			return nil, fmt.Errorf("rebufotel: create %s: %w", m.Name, err)
		}
		all = append(all, instrument[S]{m, observable})
	}
	return all, nil
}

func (all instruments[S]) observables() (observables []metric.Observable) {
	for _, in := range all {
		observables = append(observables, in.observable)
	}
	return observables
}

func (all instruments[S]) observe(observer metric.Observer, stats *S, owner ...attribute.KeyValue) {
	ofOwner := metric.WithAttributes(owner...)
	for _, in := range all {
		for _, s := range in.Series {
			opts := []metric.ObserveOption{ofOwner}
			if in.Label != "" {
				opts = append(opts, metric.WithAttributes(attribute.String("rebuf."+in.Label, s.LabelValue)))
			}
			observer.ObserveInt64(in.observable, s.Read(stats), opts...)
		}
	}
}
