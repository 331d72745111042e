package rebufprom_test

// These tests are about programs that use another exporter, or none.

import (
	"encoding/json"
	"expvar"
	"os/exec"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/series/seriestest"
	"github.com/rebuf/rebuf/internal/testpb"
)

// published is what expvar shows. A name can be published only once in a process.
var published atomic.Pointer[rebuf.Stats]

func init() {
	expvar.Publish("rebuf", expvar.Func(func() any { return published.Load() }))
}

func TestExpvarCarriesTheWholeSnapshot(t *testing.T) {
	r := rebuf.New(rebuf.WithScopes(testpb.Blobs_Call_FullMethodName))
	seriestest.Serve(t, r)
	want := r.Stats()
	published.Store(&want)

	var vars struct{ Rebuf rebuf.Stats }
	if err := json.Unmarshal(fetch(t, expvar.Handler()), &vars); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(vars.Rebuf, want) {
		t.Errorf("expvar shows %+v, want %+v", vars.Rebuf, want)
	}
}

func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	const module = "github.com/rebuf/rebuf"
	for pkg, links := range map[string]map[string]bool{
		module:                {"go.opentelemetry.io/": false, "github.com/prometheus/": false},
		module + "/rebufotel": {"go.opentelemetry.io/": true, "github.com/prometheus/": false, "go.opentelemetry.io/otel/sdk": false},
		module + "/rebufprom": {"go.opentelemetry.io/": false, "github.com/prometheus/": true},
		module + "/pool":      {"net/http": false, "google.golang.org/": false},
	} {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).CombinedOutput()
		if err != nil {
			t.Fatalf("go list %s: %v\n%s", pkg, err, deps)
		}
		for prefix, want := range links {
			if got := strings.Contains("\n"+string(deps), "\n"+prefix); got != want {
				t.Errorf("%s links %s: %t, want %t", pkg, prefix, got, want)
			}
		}
	}
}
