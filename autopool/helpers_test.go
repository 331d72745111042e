package autopool_test

import (
	"bytes"
	"runtime/debug"
	"testing"

	"github.com/rebuf/rebuf/autopool"
	"github.com/rebuf/rebuf/internal/testutil"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

func newBytes(t testing.TB, budget int, opts ...autopool.Option) *autopool.Bytes {
	t.Helper()
	p, err := autopool.NewBytes(budget, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func newObjects[T any](t testing.TB, budget, referenced int) *autopool.Objects[T] {
	t.Helper()
	p, err := autopool.NewObjects[T](budget, referenced)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// collectOnlyOnRequest turns off every collection but the test's own.
func collectOnlyOnRequest(t *testing.T) {
	previous := debug.SetGCPercent(-1)
	t.Cleanup(func() { debug.SetGCPercent(previous) })
}

// scribble sets every byte of data, and returns it.
func scribble(data []byte) []byte {
	if len(data) > 0 {
		data[0] = 0xff
	}
	for done := 1; done < len(data); done *= 2 {
		copy(data[done:], data[:done])
	}
	return data
}

func isZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

// churn dirties and drops count slices of the given size, and collects them.
func churn(t *testing.T, p *autopool.Bytes, count, size int) {
	t.Helper()
	for range count {
		scribble(p.Make(size))
	}
	testutil.RunFinalizers(t)
}

func held(stats autopool.Stats) int { return stats.ArmedBytes + stats.IdleBytes }

func wantStats(t *testing.T, got, want autopool.Stats) {
	t.Helper()
	if got != want {
		t.Errorf("stats = %+v\n want %+v", got, want)
	}
}
