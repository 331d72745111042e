//go:build linux || darwin

package trap

import (
	"errors"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"
	"weak"

	"github.com/rebuf/rebuf/internal/check"
)

const earlyInitVariable = "TRAP_TEST_EARLY_INIT"

// This runs before the package's init, as another package's might.
var _ = func() bool {
	switch os.Getenv(earlyInitVariable) {
	case "exit":
		os.Exit(1)
	case "hang":
		reader, writer, _ := os.Pipe()
		defer writer.Close()
		_, _ = reader.Read(make([]byte, 1))
	}
	return true
}()

func TestMonitorThatNeverStarts(t *testing.T) {
	for behavior, test := range map[string]struct {
		timeout time.Duration
		want    error
	}{
		"exit": {startTimeout, io.EOF},
		"hang": {50 * time.Millisecond, os.ErrDeadlineExceeded},
	} {
		t.Run(behavior, func(t *testing.T) {
			reader, writer, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer reader.Close()
			defer func(env []string, timeout time.Duration, file *os.File) {
				startingEnvironment, startTimeout, stderr = env, timeout, file
			}(startingEnvironment, startTimeout, stderr)
			startingEnvironment = append(slices.Clip(startingEnvironment), earlyInitVariable+"="+behavior)
			startTimeout, stderr = test.timeout, writer

			if _, err := startMonitor(); !errors.Is(err, test.want) {
				t.Errorf("startMonitor: %v, want %v", err, test.want)
			}
			writer.Close()
			if err := reader.SetReadDeadline(time.Now().Add(20 * time.Second)); err != nil {
				t.Fatal(err)
			}
			if _, err := io.ReadAll(reader); err != nil {
				t.Errorf("the monitor still holds the test's output: %v", err)
			}
		})
	}
}

func mustSet(t *testing.T, trap *Trap, kind Kind) {
	t.Helper()
	if err := errors.Join(Start(), trap.Set(kind, t.Name(), new(check.History))); err != nil {
		t.Fatal(err)
	}
}

func mustLift(t *testing.T, trap *Trap) {
	t.Helper()
	if err := trap.Lift(); err != nil {
		t.Fatal(err)
	}
}

func faults(access func()) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { faulted = recover() != nil }()
	access()
	return false
}

var sink byte

func TestProtectionCoversEveryByte(t *testing.T) {
	page := os.Getpagesize()
	for _, n := range []int{1, page - 1, page, page + 1, 1 << 20} {
		data, trap := New(n)
		want := func(state string, read, write bool) {
			for _, i := range []int{0, n - 1} {
				if faults(func() { sink = data[i] }) == read || faults(func() { data[i] = 1 }) == write {
					t.Errorf("%s: byte %d of %d: want readable %t and writable %t", state, i, n, read, write)
				}
			}
		}
		mustSet(t, trap, Frozen)
		want("frozen", true, false)
		mustSet(t, trap, Released)
		want("released", false, false)
		mustLift(t, trap)
		want("lifted", true, true)
	}
}

func TestProtectedPagesAreNotCollected(t *testing.T) {
	data, trap := New(1)
	mustSet(t, trap, Released)
	array, slot := weak.Make(&data[0]), trap.slot
	runtime.GC()
	if array.Value() == nil {
		t.Fatal("the collector took protected pages")
	}
	mustLift(t, &Trap{pages: table.pages[slot], set: true, slot: slot})
	runtime.GC()
	if array.Value() != nil {
		t.Error("lifted pages are still held")
	}
}

func TestCapacity(t *testing.T) {
	for range Capacity {
		_, trap := New(1)
		mustSet(t, trap, Frozen)
		defer mustLift(t, trap)
	}
	if _, trap := New(1); !errors.Is(trap.Set(Frozen, t.Name(), new(check.History)), errFull) {
		t.Error("a trap was set past the capacity")
	}
}
