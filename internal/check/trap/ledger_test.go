package trap

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rebuf/rebuf/internal/check"
)

func TestFindReturnsLatestEntry(t *testing.T) {
	ledger, err := os.Create(filepath.Join(t.TempDir(), "ledger"))
	if err != nil {
		t.Fatal(err)
	}
	defer ledger.Close()
	history := check.History{Size: 50, Method: "/a.B/C", Allocated: check.Here(), Released: check.Here()}
	latest := entry{Sequence: 3, Start: 1000, Length: 100, Kind: Released, Test: "latest", History: history, Landmark: landmark}
	older := entry{Sequence: 1, Start: 900, Length: 300, Kind: Frozen, Test: "older", Landmark: landmark}
	longest := entry{Sequence: 2, Test: strings.Repeat("\x00", 1000), History: check.History{Method: strings.Repeat("<", 1000)}}
	for i := range longest.History.Frozen {
		longest.History.Allocated[i], longest.History.Frozen[i], longest.History.Released[i] = ^uintptr(0), ^uintptr(0), ^uintptr(0)
	}
	// The longest entry must not run into the next slot, nor show through a shorter one.
	for _, write := range []error{
		older.write(ledger, 0), longest.write(ledger, 5), latest.write(ledger, 5), longest.write(ledger, 4), older.write(ledger, 9),
	} {
		if write != nil {
			t.Fatal(write)
		}
	}
	for addr, want := range map[uintptr]entry{0: {}, 899: {}, 999: older, 1000: latest, 1099: latest, 1100: older, 1200: {}} {
		if got := find(ledger, addr); got != want {
			t.Errorf("find(%d) = %+v, want %+v", addr, got, want)
		}
	}
}
