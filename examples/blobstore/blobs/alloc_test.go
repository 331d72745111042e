//go:build !race

// Under the race detector sync.Pool drops buffers at random, in gRPC too.

package blobs_test

import (
	"bytes"
	"crypto/sha256"
	"io"
	"runtime"
	"testing"
)

const transferSize = 64 << 20

// allocatedShare sends a file up and down, and returns what both sides
// together allocated as a share of the bytes moved.
func allocatedShare(t *testing.T, f *fixture) float64 {
	t.Helper()
	sent, received := sha256.New(), sha256.New()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := f.client.Put(t.Context(), "big", io.TeeReader(randomStream(transferSize), sent))
	must(t, err)
	_, err = f.client.Get(t.Context(), "big", received)
	must(t, err)
	runtime.ReadMemStats(&after)
	if !bytes.Equal(sent.Sum(nil), received.Sum(nil)) {
		t.Fatal("the download differs from the upload")
	}
	return float64(after.TotalAlloc-before.TotalAlloc) / (2 * transferSize)
}

func TestScopedTransferMakesNoPayloadGarbage(t *testing.T) {
	// The pools grow until they cover gRPC's flow-control window, which takes a
	// transfer or two. Garbage would show in every one.
	f, least := start(t, scoped), 1.0
	for try := 0; try < 30 && least >= 0.02; try++ {
		least = min(least, allocatedShare(t, f))
	}
	if least >= 0.02 {
		t.Errorf("allocated %.1f%% of the bytes moved, want under 2%%", 100*least)
	}
}

func TestStockAllocatesOnlyWhatItReceives(t *testing.T) {
	if share := allocatedShare(t, start(t, stock)); share < 1 || share >= 2 {
		t.Errorf("allocated %.2f times the bytes moved, want once for the receiver and nothing for the sender", share)
	}
}
