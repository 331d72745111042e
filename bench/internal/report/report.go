// Package report turns a run's samples into a table, a chart, JSON and Go's
// benchmark format.
package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/bench/internal/trial"
)

// A Run is everything that one command measured.
type Run struct {
	Environment Environment    `json:"environment"`
	Settings    trial.Settings `json:"settings"`
	Cases       []Comparison   `json:"cases"`
}

// A Comparison is the contenders' results on one case. It has at least one entry.
type Comparison struct {
	trial.Case
	Entries []Entry `json:"entries"`
}

// An Entry is one contender's samples, one for each round. It has at least one.
type Entry struct {
	Contender string         `json:"contender"`
	Samples   []trial.Sample `json:"samples"`
	// Match is set for trial.SameRSS alone.
	Match RSSMatch `json:"rss_match,omitzero"`
}

// An RSSMatch is the GOGC that brought stock closest to another contender's peak RSS.
type RSSMatch struct {
	GCPercent int    `json:"gogc"`
	Contender string `json:"contender"`
	PeakRSS   int64  `json:"peak_rss_bytes"` // the other's, during calibration
}

// An Environment says where a run took place.
type Environment struct {
	Go       string `json:"go"`
	GRPC     string `json:"grpc"`
	Protobuf string `json:"protobuf"`
	OS       string `json:"os"`
	Arch     string `json:"arch"`
	CPU      string `json:"cpu,omitzero"`
	Procs    int    `json:"gomaxprocs"`
}

// CurrentEnvironment describes this process and machine.
func CurrentEnvironment() Environment {
	return Environment{
		Go: runtime.Version(), GRPC: grpc.Version, Protobuf: protobufVersion(), OS: runtime.GOOS, Arch: runtime.GOARCH,
		CPU: processorName(), Procs: runtime.GOMAXPROCS(0),
	}
}

// protobufVersion asks the build, since the library exports no version.
func protobufVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "google.golang.org/protobuf" {
				return strings.TrimPrefix(cmp.Or(module.Replace, module).Version, "v")
			}
		}
	}
	return "unknown"
}

// processorName is empty where the system does not say in /proc/cpuinfo.
func processorName() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// WriteJSON writes the run in full.
func WriteJSON(w io.Writer, run Run) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(run)
}

// ParseJSON reads what WriteJSON wrote.
func ParseJSON(data []byte) (Run, error) {
	var run Run
	if err := json.Unmarshal(data, &run); err != nil {
		return Run{}, err
	}
	if len(run.Cases) == 0 {
		return Run{}, errors.New("the run has no cases")
	}
	for i, c := range run.Cases {
		if !c.complete() {
			return Run{}, fmt.Errorf("case %d lacks measurements", i+1)
		}
	}
	return run, nil
}

func (c Comparison) complete() bool {
	for _, entry := range c.Entries {
		for _, s := range entry.Samples {
			if s.Operations <= 0 || s.Elapsed <= 0 {
				return false
			}
		}
		if len(entry.Samples) == 0 || len(entry.Samples) != len(c.Entries[0].Samples) {
			return false
		}
	}
	return len(c.Entries) > 0
}
