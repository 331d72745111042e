package rebufotel_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/series/seriestest"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebufotel"
)

// An sdk is a real provider that is read on demand.
type sdk struct {
	*testing.T
	reader   *sdkmetric.ManualReader
	provider *sdkmetric.MeterProvider
}

func newSDK(t *testing.T) sdk {
	reader := sdkmetric.NewManualReader()
	return sdk{t, reader, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))}
}

func (s sdk) register(r *rebuf.Recycler, name string) metric.Registration {
	s.Helper()
	registration, err := rebufotel.Register(s.provider, r, name)
	if err != nil {
		s.Fatal(err)
	}
	return registration
}

// collect returns "name instrument unit" for each metric, and the points by
// "name{attributes}".
func (s sdk) collect() (metrics []string, points map[string]int64) {
	s.Helper()
	var collected metricdata.ResourceMetrics
	if err := s.reader.Collect(s.Context(), &collected); err != nil {
		s.Fatal(err)
	}
	points = map[string]int64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			var instrument string
			var all []metricdata.DataPoint[int64]
			switch data := m.Data.(type) {
			case metricdata.Gauge[int64]:
				instrument, all = "Gauge", data.DataPoints
			case metricdata.Sum[int64]:
				instrument, all = "UpDownCounter", data.DataPoints
				if data.IsMonotonic {
					instrument = "Counter"
				}
			}
			metrics = append(metrics, fmt.Sprintln(m.Name, instrument, m.Unit))
			for _, point := range all {
				points[m.Name+"{"+point.Attributes.Encoded(attribute.DefaultEncoder())+"}"] = point.Value
			}
		}
	}
	return metrics, points
}

func (s sdk) wantPoints(count int, want map[string]int64) {
	s.Helper()
	_, points := s.collect()
	if len(points) != count {
		s.Errorf("collected %d points, want %d", len(points), count)
	}
	for key, value := range want {
		if got, ok := points[key]; !ok || got != value {
			s.Errorf("%s = %d (present: %t), want %d", key, got, ok, value)
		}
	}
}

func TestMetricsAreThoseDocumented(t *testing.T) {
	s := newSDK(t)
	r := rebuf.New(rebuf.WithScopes(testpb.Blobs_Call_FullMethodName), rebuf.WithSurvey())
	seriestest.Serve(t, r)
	s.register(r, "server")
	got, _ := s.collect()
	var want []string
	for _, row := range seriestest.Documented(t) {
		want = append(want, fmt.Sprintln(row.OpenTelemetry, row.Instrument, row.Unit))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("collected:\n%s\ndocumented:\n%s", got, want)
	}
}

func TestPointsFollowTraffic(t *testing.T) {
	s := newSDK(t)
	r := rebuf.New(rebuf.WithScopes(testpb.Blobs_Call_FullMethodName, "/no.Such/Method"))
	s.register(r, "server")
	const call = "rebuf.recycler.name=server,rpc.method=rebuf.test.Blobs/Call"
	s.wantPoints(21+2*15, map[string]int64{"rebuf.method.calls.started{" + call + "}": 0})

	seriestest.Serve(t, r)
	s.wantPoints(21+2*15, map[string]int64{
		"rebuf.method.calls.started{" + call + "}":                                         4,
		"rebuf.method.calls.recycled{" + call + "}":                                        3,
		"rebuf.method.calls.abandoned{rebuf.reason=failed," + call + "}":                   1,
		"rebuf.method.lifted{" + call + "}":                                                60_000,
		"rebuf.method.sent{rebuf.mode=reference," + call + "}":                             60_000,
		"rebuf.method.calls.started{rebuf.recycler.name=server,rpc.method=no.Such/Method}": 0,
		"rebuf.pool.limit{rebuf.recycler.name=server}":                                     int64(r.Stats().Pool.MaxIdleBytes),
	})
}

func TestSurveyIsExported(t *testing.T) {
	s := newSDK(t)
	r := rebuf.New(rebuf.WithScopes(testpb.Blobs_Call_FullMethodName), rebuf.WithSurvey())
	s.register(r, "server")
	s.wantPoints(21+15, nil)

	seriestest.Serve(t, r)
	const recycler, method = "rebuf.recycler.name=server,", "rpc.method=rebuf.test.Blobs/Call}"
	s.wantPoints(21+15+11, map[string]int64{
		"rebuf.traffic.calls{" + recycler + method:                              4,
		"rebuf.traffic.encoded{rebuf.direction=received," + recycler + method:   60_012,
		"rebuf.traffic.payload{rebuf.direction=sent," + recycler + method:       60_000,
		"rebuf.traffic.avoidable{" + recycler + "rebuf.scope=payload," + method: 60_000,
	})
}

func TestRecyclersAreToldApart(t *testing.T) {
	s := newSDK(t)
	first := s.register(rebuf.New(rebuf.WithReclaim(1<<20)), "first")
	s.register(nil, "second")
	s.wantPoints(2*21, map[string]int64{
		"rebuf.disabled{rebuf.recycler.name=first}":       0,
		"rebuf.disabled{rebuf.recycler.name=second}":      1,
		"rebuf.reclaim.limit{rebuf.recycler.name=first}":  1 << 20,
		"rebuf.reclaim.limit{rebuf.recycler.name=second}": 0,
	})
	if err := first.Unregister(); err != nil {
		t.Fatal(err)
	}
	s.wantPoints(21, map[string]int64{"rebuf.disabled{rebuf.recycler.name=second}": 1})
}

type refusingProvider struct{ noop.MeterProvider }

func (refusingProvider) Meter(string, ...metric.MeterOption) metric.Meter { return refusingMeter{} }

type refusingMeter struct{ noop.Meter }

func (refusingMeter) Int64ObservableGauge(string, ...metric.Int64ObservableGaugeOption) (metric.Int64ObservableGauge, error) {
	return nil, errors.New("no gauges")
}

func TestRegisterErrors(t *testing.T) {
	for _, test := range []struct {
		provider   metric.MeterProvider
		name, want string
	}{
		{nil, "server", "nil MeterProvider"},
		{noop.NewMeterProvider(), "", `name ""`},
		{noop.NewMeterProvider(), "\xff", `name "\xff"`},
		{refusingProvider{}, "server", "create rebuf.disabled: no gauges"},
	} {
		if _, err := rebufotel.Register(test.provider, rebuf.New(), test.name); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("Register = %v, want an error with %s", err, test.want)
		}
	}
}
