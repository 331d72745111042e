// Package trial measures one contender on one case, with the client and the
// server in this process and real TCP between them.
package trial

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/rebuf/rebuf/bench/internal/sizes"
)

// A Workload is a pattern of calls.
type Workload string

// In all but File, an operation is one request and its response.
const (
	Unary    Workload = "unary"    // a call for each request
	PingPong Workload = "pingpong" // a stream; each request waits for the last response
	Stream   Workload = "stream"   // a stream; only flow control holds either side back
	File     Workload = "file"     // an operation is one upload and one download through blobstore
)

// A Case is the work that contenders are compared on.
type Case struct {
	Workload    Workload  `json:"workload"`
	Request     sizes.Mix `json:"request,omitzero"`
	Response    sizes.Mix `json:"response,omitzero"`
	File        string    `json:"file,omitzero"`
	Concurrency int       `json:"concurrency"`
	Connections int       `json:"connections"`
	LiveHeap    int       `json:"live_heap_bytes"`
}

// Settings hold for every trial of a run.
type Settings struct {
	Warmup    time.Duration `json:"warmup_ns"`
	Duration  time.Duration `json:"duration_ns"`
	Transport Transport     `json:"transport"`
}

// A Spec describes one trial.
type Spec struct {
	Case
	Settings
	Contender  string
	ScratchDir string // an empty folder, which the caller removes
	CPUProfile string // a file to write, or empty
}

// A Sample is what one trial measured, client and server together.
type Sample struct {
	Operations     int64         `json:"operations"`
	PayloadBytes   int64         `json:"payload_bytes"`
	Elapsed        time.Duration `json:"elapsed_ns"`
	CPU            time.Duration `json:"cpu_ns"`
	AllocatedBytes uint64        `json:"allocated_bytes"`
	Allocations    uint64        `json:"allocations"`
	Collections    uint32        `json:"collections"`
	P50            time.Duration `json:"p50_ns"`
	P90            time.Duration `json:"p90_ns"`
	P99            time.Duration `json:"p99_ns"`
	PeakRSS        int64         `json:"peak_rss_bytes"`
	SHA256         string        `json:"sha256,omitzero"` // of the file, equal before and after its transfers
}

// Run performs a trial. A process can run only one: contenders change the
// collector's and gRPC's global settings, and peak RSS never falls.
func Run(ctx context.Context, spec Spec) (Sample, error) {
	entrant, err := findContender(spec.Contender)
	if err != nil {
		return Sample{}, err
	}
	if !Supports(spec.Contender, spec.Workload) {
		return Sample{}, fmt.Errorf("%s cannot run the %s workload", spec.Contender, spec.Workload)
	}
	network, err := newLoopback(spec.Transport)
	if err != nil {
		return Sample{}, err
	}
	if entrant.gcPercent != 0 {
		debug.SetGCPercent(entrant.gcPercent)
	}
	defer runtime.KeepAlive(buildLiveHeap(spec.LiveHeap))

	if spec.Workload == File {
		return transferFile(ctx, spec, network, entrant.setUp())
	}
	app := newApplication(spec.Request, spec.Response)
	var echo echoService
	if entrant.setUp == nil {
		echo = startTCPEcho(network, app)
	} else if echo, err = startGRPCEcho(network, app, entrant.setUp(), spec.Connections); err != nil {
		return Sample{}, err
	}
	defer echo.stop()
	return drive(ctx, spec, app, echo)
}
