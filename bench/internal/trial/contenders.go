package trial

import (
	"fmt"
	"math/bits"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/bench/internal/shapes"
	"github.com/rebuf/rebuf/examples/blobstore/blobs"
)

const (
	// Baseline is the contender that ratios are taken against.
	Baseline = "stock"
	// Reclaim is the contender that uses Settings.ReclaimBudget.
	Reclaim = "reclaim"
	// SameRSS is the contender whose Spec has a GCPercent, chosen by the caller.
	SameRSS = "stock-same-rss"

	baselineAgain = "stock-again"
)

// A contender is one way to move the application's messages.
type contender struct {
	name string
	// controls are contenders that differ from this one in just what is to be measured.
	controls []string
	wiring   wiring               // nil for gRPC's own way
	setUp    func(Settings) stack // may change the process's globals; nil for raw TCP, which has no gRPC to set up
	// coder is nil if it sits out decoding and encoding. Codes, unless it is nil, says which it can do.
	coder        func(coding) coder
	codes        func(Workload, shapes.Shape) bool
	toolkit      toolkit
	exports      func() *rebuf.Recycler // nil if it sits out exports; it returns nil for stock gRPC
	gcPercent    int                    // 0 leaves GOGC alone
	echoOnly     bool                   // it does not work with blobstore's messages
	codesOnly    bool                   // it has no transport
	uncompressed bool                   // it stands for the cost of the transport, so it never compresses
}

var contenders = []contender{
	{name: Baseline, setUp: stockStack, coder: stockCoder, toolkit: stockToolkit, exports: noRecycler},
	{name: baselineAgain, setUp: stockStack, coder: stockCoder, toolkit: stockToolkit, exports: noRecycler},
	{name: "stock-tiers", setUp: tieredStack},
	{name: "stock-tuned", setUp: tunedStack, wiring: tunedWiring, exports: noRecycler},
	{name: "stock-gogc400", setUp: stockStack, gcPercent: 400},
	{name: SameRSS, setUp: stockStack},
	{name: "compressors", setUp: compressorsStack, exports: noRecycler},
	{name: "finalizer", setUp: finalizerStack, echoOnly: true},
	{name: "vtproto", setUp: vtprotoStack, echoOnly: true, coder: pooledTwinCoder, codes: hasTwin},
	{name: "vtproto-stats", setUp: withStatsHandler(vtprotoStack), echoOnly: true},
	{name: "vtproto-unpooled", coder: unpooledTwinCoder, codes: hasTwin, codesOnly: true},
	{name: "hyperpb", coder: hyperpbCoder, codes: hyperpbCodes, codesOnly: true},
	{name: "exact", setUp: exactStack, coder: exactCoder, toolkit: exactToolkit, exports: exactRecycler},
	{name: "bulk", setUp: bulkStack, coder: bulkCoder, codes: onlyDecodes, exports: bulkRecycler},
	{name: "options", setUp: func(Settings) stack { return optionsStack() }},
	{name: "options-again", controls: []string{"options"}, setUp: func(Settings) stack { return optionsStack() }},
	{name: "survey", controls: []string{"options"}, setUp: func(Settings) stack { return optionsStack(rebuf.WithSurvey()) }},
	{name: "dry-run", controls: []string{"options"}, setUp: dryRunStack},
	{name: "make", setUp: func(Settings) stack { return makeStack() }},
	{name: "off", setUp: func(Settings) stack { return offStack() }},
	{name: "scoped-off", setUp: func(Settings) stack { return offStack(rebuf.WithScopes(unaryMethod, streamMethod)) }},
	{name: Reclaim, setUp: func(s Settings) stack { return makeStack(rebuf.WithReclaim(s.ReclaimBudget)) }},
	{name: "scoped-zeroed", setUp: func(Settings) stack { return scopedStack(installed, (*rebuf.Recycler).NewBuffer, (*rebuf.Scope).Alloc) }},
	{name: "scoped", setUp: dirtyScopedStack, coder: scopedCoder, codes: onlyDecodes, toolkit: scopedToolkit, exports: wholeMessageRecycler},
	{name: "scoped-creds", controls: []string{"scoped", "tcp"}, setUp: dirtyScopedStack, wiring: rebufWiring, exports: wholeMessageRecycler},
	{name: "scoped-forced", controls: []string{"scoped"}, setUp: forcedScopedStack},
	{name: "scoped-stats", setUp: withStatsHandler(dirtyScopedStack)},
	{name: "scoped-survey", controls: []string{"scoped"}, setUp: scopedSurveyStack},
	{name: "one-copy", setUp: func(Settings) stack { return floorStack(true) }, echoOnly: true, uncompressed: true},
	{name: "floor", setUp: func(Settings) stack { return floorStack(false) }, echoOnly: true, uncompressed: true},
	{name: "tcp", echoOnly: true, uncompressed: true},
}

// Contenders returns every contender's name.
func Contenders() []string {
	names := make([]string, len(contenders))
	for i, c := range contenders {
		names[i] = c.name
	}
	return names
}

// ControlsOf returns the contenders that the named one is best compared with.
func ControlsOf(name string) []string {
	c, _ := findContender(name) // a saved run may have one that no longer exists
	return c.controls
}

// Supports reports whether the named contender can run a case.
func Supports(name string, work Case) bool {
	c, err := findContender(name)
	switch {
	case work.Workload == Export:
		return c.exports != nil
	case work.Workload.outsideGRPC():
		shape, err := shapes.Find(work.Shape)
		return err == nil && c.toolkit.supports(work.Workload, shape)
	case work.Workload.OnShape():
		shape, err := shapes.Find(work.Shape)
		return err == nil && c.coder != nil && (work.Workload != Read || shape.Readable) && (c.codes == nil || c.codes(work.Workload, shape))
	}
	return err == nil && !c.codesOnly && (work.Workload != Idle || c.setUp != nil) &&
		(work.Workload != File || !c.echoOnly) && (work.Compression == Uncompressed || !c.uncompressed)
}

func findContender(name string) (contender, error) {
	for _, c := range contenders {
		if c.name == name {
			return c, nil
		}
	}
	return contender{}, fmt.Errorf("unknown contender %q: want one of %s", name, strings.Join(Contenders(), ", "))
}

// A stack is how a contender configures gRPC, and writes its code on top.
type stack struct {
	serverOptions []grpc.ServerOption
	dialOptions   []grpc.DialOption
	style         style
	// recycler is set if application code uses rebuf's scopes and buffers.
	recycler *rebuf.Recycler
	// ownCompressors means rebuf's compressors, in place of their peers.
	ownCompressors bool
}

func stockStack(Settings) stack {
	return stack{style: plainStyle{allocate: makeBytes}}
}

func compressorsStack(Settings) stack {
	return stack{style: plainStyle{allocate: makeBytes}, ownCompressors: true}
}

func makeBytes(n int) []byte { return make([]byte, n) }

func tieredStack(Settings) stack {
	return pooledStack(everyTierPool(), plainStyle{allocate: makeBytes})
}

// tunedStack has gRPC's own pool with eight tiers for each doubling. gRPC clears a buffer's whole
// capacity, so with powers of two a message of just over 1 MiB would pay for two.
func tunedStack(Settings) stack {
	var tiers []int
	for size := 1 << 10; size <= 512<<20; size += 1 << (bits.Len(uint(size)) - 4) {
		tiers = append(tiers, size)
	}
	return pooledStack(mem.NewTieredBufferPool(tiers...), plainStyle{allocate: makeBytes})
}

func finalizerStack(Settings) stack { return stack{style: new(finalizerStyle)} }

func vtprotoStack(Settings) stack {
	pool := everyTierPool()
	encoding.RegisterCodecV2(vtprotoCodec{pool: pool})
	return pooledStack(pool, vtprotoStyle{})
}

func floorStack(contiguous bool) stack {
	pool := new(unclearedPool)
	encoding.RegisterCodecV2(floorCodec{pool: pool, contiguous: contiguous})
	return pooledStack(pool, floorStyle{pool: pool})
}

// installed returns a Recycler that it has installed. Each trial is a process of its own.
func installed(opts ...rebuf.Option) *rebuf.Recycler {
	r := rebuf.New(opts...)
	r.Install()
	return r
}

func exactStack(s Settings) stack {
	installed()
	return compressorsStack(s)
}

func bulkStack(s Settings) stack {
	installed(rebuf.WithBulkAllocation())
	return compressorsStack(s)
}

func optionsStack(opts ...rebuf.Option) stack {
	r := installed(opts...)
	return stack{serverOptions: r.ServerOptions(), dialOptions: r.DialOptions(), style: plainStyle{allocate: makeBytes}, ownCompressors: true}
}

func makeStack(opts ...rebuf.Option) stack {
	return stack{style: plainStyle{allocate: installed(opts...).Make}, ownCompressors: true}
}

func dryRunStack(Settings) stack {
	return optionsStack(rebuf.WithSurvey(), rebuf.WithSampling(1000, func(rebuf.Fault) {}))
}

// offStack is stock's application code, with rebuf's options and its kill switch off.
func offStack(opts ...rebuf.Option) stack {
	r := installed(opts...)
	_ = r.Disable() // only names can be wrong
	return stack{serverOptions: r.ServerOptions(), dialOptions: r.DialOptions(), style: plainStyle{allocate: makeBytes}}
}

func dirtyScopedStack(Settings) stack {
	return scopedStack(installed, (*rebuf.Recycler).NewDirtyBuffer, (*rebuf.Scope).AllocDirty)
}

func forcedScopedStack(Settings) stack {
	return scopedStack(rebuf.New, (*rebuf.Recycler).NewDirtyBuffer, (*rebuf.Scope).AllocDirty)
}

func scopedSurveyStack(Settings) stack {
	return scopedStack(installed, (*rebuf.Recycler).NewDirtyBuffer, (*rebuf.Scope).AllocDirty, rebuf.WithSurvey())
}

func scopedStack(
	newRecycler func(...rebuf.Option) *rebuf.Recycler,
	newBuffer func(*rebuf.Recycler, int) rebuf.Buffer, alloc func(*rebuf.Scope, int) []byte, opts ...rebuf.Option,
) stack {
	r := newRecycler(append(opts, rebuf.WithScopes(append(blobs.ScopedMethods(), unaryMethod, streamMethod)...))...)
	style := &scopedStyle{recycler: r, newBuffer: newBuffer, alloc: alloc}
	return stack{serverOptions: r.ServerOptions(), dialOptions: r.DialOptions(), style: style, recycler: r, ownCompressors: true}
}

// pooledStack puts pool everywhere that gRPC takes one. The default pool is
// the stock codec's, and the options reach the transports.
func pooledStack(pool mem.BufferPool, style style) stack {
	experimental.SetDefaultBufferPool(pool)
	return stack{
		serverOptions: []grpc.ServerOption{experimental.BufferPool(pool)},
		dialOptions:   []grpc.DialOption{experimental.WithBufferPool(pool)},
		style:         style,
	}
}

// everyTierPool returns gRPC's own pool with a tier for each power of two from
// 256 B to 512 MiB, which holds the largest message.
func everyTierPool() mem.BufferPool {
	var exponents []uint8
	for exponent := uint8(8); exponent <= 29; exponent++ {
		exponents = append(exponents, exponent)
	}
	pool, err := mem.NewBinaryTieredBufferPool(exponents...)
	if err != nil {
		panic(err) // the exponents are constants that fit every platform
	}
	return pool
}
