// Package trial measures one contender on one case, with real TCP between the client
// and the server. They share this process, but for an export's.
package trial

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/rebuf/rebuf/bench/internal/sizes"
	"github.com/rebuf/rebuf/internal/testutil"
)

// Variable marks a copy of this program that reads one Spec from standard input, runs it,
// and writes its Sample to standard output.
const Variable = "REBUF_BENCH_TRIAL"

// A Workload is a pattern of calls.
type Workload string

// In the first three, an operation is one request and its response.
const (
	Unary    Workload = "unary"    // a call for each request
	PingPong Workload = "pingpong" // a stream; each request waits for the last response
	Stream   Workload = "stream"   // a stream; only flow control holds either side back
	File     Workload = "file"     // an operation is one upload and one download through blobstore
	Idle     Workload = "idle"     // each connection makes a few unary calls, and is then weighed
	Decode   Workload = "decode"   // an operation is decoding one message of a shape, with no network
	Encode   Workload = "encode"   // the same for encoding
	Read     Workload = "read"     // the same for decoding and then reading every field
	Export   Workload = "export"   // a unary call with a shape's message, from a client in another process
)

// These work on a shape's messages outside gRPC's codec.
const (
	Marshal   Workload = "marshal"   // an operation is one deterministic Marshal
	Unmarshal Workload = "unmarshal" // an operation is decoding all of the shape's messages, in one scope
	Build     Workload = "build"     // an operation is building one message field by field, and encoding it
	Clone     Workload = "clone"     // an operation is copying one message
)

func (w Workload) outsideGRPC() bool {
	return w == Marshal || w == Unmarshal || w == Build || w == Clone
}

// OnShape reports whether w's messages are those of a shape, and not of a size.
func (w Workload) OnShape() bool {
	return w == Decode || w == Encode || w == Read || w == Export || w.outsideGRPC()
}

// A Case is the work that contenders are compared on.
type Case struct {
	Workload    Workload    `json:"workload"`
	Request     sizes.Mix   `json:"request,omitzero"`
	Response    sizes.Mix   `json:"response,omitzero"`
	File        string      `json:"file,omitzero"`
	Shape       string      `json:"shape,omitzero"`
	Content     Content     `json:"content,omitzero"`
	Compression Compression `json:"compression,omitzero"`
	FillStep    int         `json:"fill_step_bytes,omitzero"` // how much of a payload is written at a time; 0 for all
	Concurrency int         `json:"concurrency"`
	Connections int         `json:"connections"`
	LiveHeap    int         `json:"live_heap_bytes"`
	FlatHeap    bool        `json:"flat_heap,omitzero"` // the live heap has no pointers, so a collection costs little
	TLS         bool        `json:"tls,omitzero"`
}

// Settings hold for every trial of a run.
type Settings struct {
	Warmup    time.Duration `json:"warmup_ns"`
	Duration  time.Duration `json:"duration_ns"`
	Transport Transport     `json:"transport"`
	// Collections is how many collections stock's trials go on for, if Duration covers fewer.
	Collections int `json:"collections,omitzero"`
	// Slice, unless it is 0, is how long a trial runs before it is paused for the
	// others. Its Sample's times, other than CPU, then include the pauses.
	Slice time.Duration `json:"slice_ns,omitzero"`
	// ReclaimBudget is what the reclaim contender gives to rebuf.WithReclaim.
	ReclaimBudget int `json:"reclaim_budget_bytes,omitzero"`
}

// A Spec describes one trial.
type Spec struct {
	Case
	Settings
	Contender  string
	GCPercent  int    // 0 for the contender's own
	TextDir    string // holds the Go source that Text is read from
	ScratchDir string // an empty folder, which the caller removes
	Server     string // the address to call, if this is an export's client
	CPUProfile string // a file to write, or empty
	// Identity is the server's under TLS. Run makes one, unless this is an export's client.
	Identity testutil.Identity
}

// A Sample is what one trial measured: client and server together, but for an export's.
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
	// ChargedCollections is, if there was no collection, the share of one that the trial's garbage
	// will cause. CPU includes its cost.
	ChargedCollections float64 `json:"charged_collections,omitzero"`
	// CompressedShare is the messages' size on the wire over their encoded size.
	CompressedShare float64 `json:"compressed_share,omitzero"`
	// ClientCPU is what an export's client takes for one operation. The rest is then the server's.
	ClientCPU time.Duration `json:"client_cpu_ns,omitzero"`
	// Idle is all that an Idle trial measures.
	Idle IdleCost `json:"idle,omitzero"`
}

// Run performs a trial. A process can run only one: contenders change the
// collector's and gRPC's global settings, and peak RSS never falls.
func Run(ctx context.Context, spec Spec) (Sample, error) {
	entrant, err := findContender(spec.Contender)
	if err != nil {
		return Sample{}, err
	}
	if !Supports(spec.Contender, spec.Case) {
		return Sample{}, fmt.Errorf("%s cannot run this case", spec.Contender)
	}
	if percent := cmp.Or(spec.GCPercent, entrant.gcPercent); percent != 0 {
		debug.SetGCPercent(percent)
	}
	if spec.TLS && spec.Server == "" {
		spec.Identity = testutil.NewIdentity("bench")
	}
	defer runtime.KeepAlive(buildLiveHeap(spec.Case))

	sample, err := runWorkload(ctx, spec, entrant)
	if err == nil && sample.ChargedCollections > 0 {
		err = chargeForGarbage(&sample)
	}
	return sample, err
}

func runWorkload(ctx context.Context, spec Spec, entrant contender) (Sample, error) {
	network, err := newLoopback(spec, entrant.wiring)
	if err != nil {
		return Sample{}, err
	}
	if spec.Workload == Export {
		return runExport(ctx, spec, network, entrant)
	}
	if spec.Workload.OnShape() {
		network.Close()
		return runCoding(ctx, spec, entrant)
	}
	if spec.Workload == File {
		return transferFile(ctx, spec, network, entrant.setUp(spec.Settings))
	}
	app, err := newApplication(spec)
	if err != nil {
		return Sample{}, err
	}
	if entrant.setUp == nil {
		echo := startTCPEcho(network, app)
		defer echo.stop()
		return drive(ctx, spec, app, echo)
	}
	return runOnGRPC(ctx, spec, network, app, entrant.setUp(spec.Settings))
}

func runOnGRPC(ctx context.Context, spec Spec, network *loopback, app application, st stack) (Sample, error) {
	if err := st.compressWith(spec.Compression); err != nil {
		return Sample{}, err
	}
	if spec.Workload == Idle {
		cost, err := weighIdleConnections(ctx, network, app, st, spec.Connections)
		return Sample{Idle: cost}, err
	}
	echo, err := startGRPCEcho(network, app, st, spec.Connections)
	if err != nil {
		return Sample{}, err
	}
	defer echo.stop()
	sample, err := drive(ctx, spec, app, echo)
	if err == nil && spec.Compression != Uncompressed {
		sample.CompressedShare, err = echo.compressedShare(ctx)
	}
	return sample, err
}
