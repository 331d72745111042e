package rebufprom_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/series/seriestest"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebufprom"
)

// fetch serves handler on loopback for one request, and returns the body.
func fetch(t *testing.T, handler http.Handler) []byte {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	resp, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("GET: %s, %v\n%s", resp.Status, err, body)
	}
	return body
}

func scrape(t *testing.T, collectors ...prometheus.Collector) []byte {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	return fetch(t, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
}

func linesWith(page []byte, prefix string) []string {
	return slices.DeleteFunc(strings.Split(string(page), "\n"), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

func wantSamples(t *testing.T, page []byte, count int, want ...string) {
	t.Helper()
	samples := linesWith(page, "rebuf_")
	if len(samples) != count {
		t.Errorf("scraped %d samples, want %d", len(samples), count)
	}
	for _, sample := range want {
		if !slices.Contains(samples, sample) {
			t.Errorf("no %s in:\n%s", sample, strings.Join(samples, "\n"))
		}
	}
}

func TestMetricsAreThoseDocumented(t *testing.T) {
	r := rebuf.New(rebuf.WithScopes(testpb.Blobs_Call_FullMethodName), rebuf.WithSurvey())
	seriestest.Serve(t, r)
	page := scrape(t, rebufprom.NewCollector(r, "server"))
	var want []string
	for _, row := range seriestest.Documented(t) {
		kind := "gauge"
		if row.Instrument == "Counter" {
			kind = "counter"
		}
		want = append(want, fmt.Sprintf("# TYPE %s %s", row.Prometheus, kind))
	}
	slices.Sort(want)
	if got := linesWith(page, "# TYPE"); !slices.Equal(got, want) {
		t.Errorf("scraped:\n%s\ndocumented:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	if problems, err := promlint.New(bytes.NewReader(page)).Lint(); len(problems) > 0 || err != nil {
		t.Errorf("promlint: %v, %v", problems, err)
	}
}

func TestSamplesFollowTraffic(t *testing.T) {
	r := rebuf.New(rebuf.WithScopes(testpb.Blobs_Call_FullMethodName, "/no.Such/Method"))
	collector := rebufprom.NewCollector(r, "server")
	wantSamples(t, scrape(t, collector), 21+2*15,
		`rebuf_method_calls_started_total{method="/rebuf.test.Blobs/Call",recycler="server"} 0`)

	seriestest.Serve(t, r)
	wantSamples(t, scrape(t, collector), 21+2*15,
		`rebuf_method_calls_started_total{method="/rebuf.test.Blobs/Call",recycler="server"} 4`,
		`rebuf_method_calls_recycled_total{method="/rebuf.test.Blobs/Call",recycler="server"} 3`,
		`rebuf_method_calls_abandoned_total{method="/rebuf.test.Blobs/Call",reason="failed",recycler="server"} 1`,
		`rebuf_method_lifted_bytes_total{method="/rebuf.test.Blobs/Call",recycler="server"} 60000`,
		`rebuf_method_sent_bytes_total{method="/rebuf.test.Blobs/Call",mode="reference",recycler="server"} 60000`,
		`rebuf_method_calls_started_total{method="/no.Such/Method",recycler="server"} 0`,
		`rebuf_pool_gets_total{recycler="server",result="unpooled"} 0`)
}

func TestSurveyIsExported(t *testing.T) {
	r := rebuf.New(rebuf.WithScopes(testpb.Blobs_Call_FullMethodName), rebuf.WithSurvey())
	collector := rebufprom.NewCollector(r, "server")
	wantSamples(t, scrape(t, collector), 21+15)

	seriestest.Serve(t, r)
	const call = `method="/rebuf.test.Blobs/Call",recycler="server"`
	wantSamples(t, scrape(t, collector), 21+15+11,
		`rebuf_traffic_calls_total{`+call+`} 4`,
		`rebuf_traffic_encoded_bytes_total{direction="received",`+call+`} 60012`,
		`rebuf_traffic_payload_bytes_total{direction="sent",`+call+`} 60000`,
		`rebuf_traffic_avoidable_bytes_total{`+call+`,scope="payload"} 60000`)
}

func TestRecyclersAreToldApart(t *testing.T) {
	page := scrape(t, rebufprom.NewCollector(rebuf.New(rebuf.WithReclaim(65536)), "first"), rebufprom.NewCollector(nil, "second"))
	wantSamples(t, page, 2*21,
		`rebuf_disabled{recycler="first"} 0`,
		`rebuf_disabled{recycler="second"} 1`,
		`rebuf_reclaim_limit_bytes{recycler="first"} 65536`,
		`rebuf_reclaim_limit_bytes{recycler="second"} 0`)
}

func TestBadNames(t *testing.T) {
	for _, name := range []string{"", "\xff"} {
		testutil.WantPanic(t, "empty or not UTF-8", func() { rebufprom.NewCollector(rebuf.New(), name) })
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(rebufprom.NewCollector(rebuf.New(), "twice"))
	if err := registry.Register(rebufprom.NewCollector(rebuf.New(), "twice")); !errors.As(err, new(prometheus.AlreadyRegisteredError)) {
		t.Errorf("registering a name again = %v, want AlreadyRegisteredError", err)
	}
}
