package trial

import (
	"bytes"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/bench/internal/sizes"
	"github.com/rebuf/rebuf/internal/usage"
)

func mustMix(t *testing.T, text string) sizes.Mix {
	t.Helper()
	mix, err := sizes.ParseMix(text)
	if err != nil {
		t.Fatal(err)
	}
	return mix
}

func TestHistogramQuantiles(t *testing.T) {
	for _, unit := range []time.Duration{1, time.Microsecond, time.Hour} {
		var h histogram
		for i := range 1000 {
			h.add(time.Duration(i+1) * unit)
		}
		for _, q := range []float64{0.01, 0.5, 0.9, 0.99, 1} {
			if got, want := h.quantile(q), q*1000*float64(unit); math.Abs(float64(got)-want) > want/100 {
				t.Errorf("quantile(%v) = %v, want %v within 1%%", q, got, time.Duration(want))
			}
		}
	}

	var h histogram
	h.add(-1)
	h.add(math.MaxInt64)
	if h.count() != 2 || h.quantile(0.5) != 0 || h.quantile(1) < math.MaxInt64/100*99 {
		t.Errorf("the extremes came back as %v and %v", h.quantile(0.5), h.quantile(1))
	}
}

func TestCatalogFollowsTheWeights(t *testing.T) {
	c, counts := newCatalog(mustMix(t, "1:9+100:1"), 1), map[int]int{}
	for sequence := range uint64(1000) {
		counts[len(c.content(stamp{sequence: sequence}))]++
	}
	if counts[1] != 900 || counts[100] != 100 {
		t.Errorf("counts by size are %v, want 900 of 1 and 100 of 100", counts)
	}
}

func TestDraftIsWholeAtAnyStep(t *testing.T) {
	content := newCatalog(mustMix(t, "1000"), 1).content(stamp{})
	for _, step := range []int{0, 1, 64, 500, 1000, 1001} {
		got := make([]byte, len(content))
		if (draft{content, step}).writeTo(got); !bytes.Equal(got, content) {
			t.Errorf("steps of %d wrote other bytes", step)
		}
	}
}

func TestOnlyRebufReplacesThePeerCompressors(t *testing.T) {
	for _, format := range []Compression{Gzip, Zstd, Snappy} {
		peer := encoding.GetCompressor(format.String())
		defer encoding.RegisterCompressor(peer)
		for i, st := range []stack{stockStack(Settings{}), compressorsStack(Settings{}), scopedStack(rebuf.New, nil, nil)} {
			encoding.RegisterCompressor(peer)
			if err := st.compressWith(format); err != nil {
				t.Fatal(err)
			}
			usesRebuf := i > 0
			if replaced := encoding.GetCompressor(format.String()) != peer; replaced != usesRebuf {
				t.Errorf("%s: replaced is %t for a stack whose use of rebuf is %t", format, replaced, usesRebuf)
			}
		}
	}
}

// The floor checks payloads in pieces, and must catch what the others do.
func TestChecksCatchDamage(t *testing.T) {
	c, s := newCatalog(mustMix(t, "33000"), 1), stamp{sequence: 7}
	flip := func(i int) []byte {
		payload := bytes.Clone(c.content(s))
		payload[i] ^= 1
		return payload
	}
	for name, payload := range map[string][]byte{
		"intact": c.content(s),
		"first":  flip(0),
		"middle": flip(5 * probeStride),
		"last":   flip(32999),
		"short":  c.content(s)[:32999],
		"long":   append(bytes.Clone(c.content(s)), 0),
		"stale":  c.content(stamp{sequence: 6}),
		"zeroed": make([]byte, 33000),
	} {
		if err := c.check(s, payload); (err == nil) != (name == "intact") {
			t.Errorf("%s payload: %v", name, err)
		}
		for _, pieceSize := range []int{5, stampBytes, 16384} {
			var msg rawMessage
			for piece := range slices.Chunk(rawPieces(mem.NopBufferPool{}, s, draft{content: payload}).Materialize(), pieceSize) {
				msg.pieces = append(msg.pieces, mem.SliceBuffer(piece))
			}
			if _, err := (floorStyle{}).consume(&msg, c); (err == nil) != (name == "intact") {
				t.Errorf("%s payload in pieces of %d: %v", name, pieceSize, err)
			}
		}
	}
}

func TestCorruptionFailsTheTrial(t *testing.T) {
	mix := mustMix(t, "33000")
	for _, workload := range []Workload{Unary, PingPong, Stream} {
		network, err := newLoopback(Spec{}, nil)
		if err != nil {
			t.Fatal(err)
		}
		app, st := application{newCatalog(mix, 1), newCatalog(mix, 2)}, stockStack(Settings{})
		st.style = zeroingStyle{st.style}
		echo, err := startGRPCEcho(network, app, st, 1)
		if err != nil {
			t.Fatal(err)
		}
		spec := Spec{Case: Case{Workload: workload, Concurrency: 2}}
		if _, err := drive(t.Context(), spec, app, echo); err == nil || !strings.Contains(err.Error(), "corrupt payload") {
			t.Errorf("%s: got %v, want a corrupt payload", workload, err)
		}
		echo.stop()
	}
}

// zeroingStyle sends zeros in place of each payload.
type zeroingStyle struct{ style }

type zeroingComposer struct{ composer }

func (z zeroingStyle) newComposer() composer { return zeroingComposer{z.style.newComposer()} }

func (z zeroingComposer) compose(s stamp, d draft) message {
	return z.composer.compose(s, draft{content: make([]byte, d.size())})
}

func TestLiveHeapHasItsSize(t *testing.T) {
	const size = 16 << 20
	var before, after runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties every sync.Pool
	runtime.ReadMemStats(&before)
	heap := usage.BuildLiveHeap(size)
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(heap)
	if grown := int64(after.HeapAlloc) - int64(before.HeapAlloc); grown < size*0.75 || grown > size*1.25 {
		t.Errorf("the heap grew by %d bytes, want about %d", grown, size)
	}
}

func TestCollectorPeriod(t *testing.T) {
	earlier := collectorState{at: time.Now(), allocated: 1000}
	for _, test := range []struct {
		allocated, heapGoal uint64
		want                time.Duration
	}{
		{allocated: 1050, heapGoal: 200, want: 2 * time.Second},
		{allocated: 1000, heapGoal: 200, want: never},
		{allocated: 1050, heapGoal: math.MaxUint64, want: never}, // GOGC=off
	} {
		now := collectorState{at: earlier.at.Add(time.Second), allocated: test.allocated, liveHeap: 100, heapGoal: test.heapGoal}
		if got := now.periodSince(earlier); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestWindowClosesOnACollection(t *testing.T) {
	before, closed := readCollector(), make(chan error)
	go func() { closed <- awaitWindow(t.Context(), 0, time.Hour) }()
	for {
		select {
		case err := <-closed:
			if err != nil || readCollector().cycles == before.cycles {
				t.Errorf("the window closed with no collection: %v", err)
			}
			return
		default:
			runtime.GC()
		}
	}
}

func TestOnlyStockGoesOnForItsCollections(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	spec := Spec{Contender: Baseline, Settings: Settings{Duration: time.Hour, Collections: 3}}
	collections, seen := spec.startQuota(), 0
	for ; collections.open(); seen++ {
		runtime.GC()
	}
	if seen != 3 {
		t.Errorf("stock went on for %d collections, want 3", seen)
	}
	spec.Duration = 0
	if spec.startQuota().open() {
		t.Error("stock goes on past its deadline")
	}
	spec.Contender, spec.Duration = "scoped", time.Hour
	if spec.startQuota().open() {
		t.Error("scoped waits for collections")
	}
}

func TestGarbageWithoutACollectionIsCharged(t *testing.T) {
	const heap, allocated = 64 << 20, 16 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer runtime.KeepAlive(buildLiveHeap(Case{LiveHeap: heap}))
	sample, err := newMeter().measure("", func() error {
		runtime.KeepAlive(make([]byte, allocated))
		return nil
	})
	if share := sample.ChargedCollections; err != nil || share < 0.1 || share > 0.3 {
		t.Fatalf("got %+v, %v; want about a quarter of a collection", sample, err)
	}
	uncharged := sample.CPU
	if err := chargeForGarbage(&sample); err != nil || sample.CPU <= uncharged && runtime.GOOS != "windows" { // whose CPU clock is coarse
		t.Errorf("the charge took the CPU time from %v to %v, %v", uncharged, sample.CPU, err)
	}

	sample, err = newMeter().measure("", func() error {
		runtime.KeepAlive(make([]byte, allocated))
		runtime.GC()
		return nil
	})
	if sample.ChargedCollections != 0 || err != nil {
		t.Errorf("got %+v, %v; want no charge beside a collection", sample, err)
	}
}
