package trap

import (
	"os"
	"path/filepath"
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
	latest := entry{sequence: 3, start: 1000, length: 100, kind: Released, test: "latest", history: history}
	older := entry{sequence: 1, start: 900, length: 300, kind: Frozen, test: "older"}
	for slot, e := range map[int]*entry{0: &older, 5: &latest, 9: &older} {
		if err := e.write(ledger, slot); err != nil {
			t.Fatal(err)
		}
	}
	for addr, want := range map[uint64]*entry{0: nil, 899: nil, 999: &older, 1000: &latest, 1099: &latest, 1100: &older, 1200: nil} {
		if got := find(ledger, addr); (got == nil) != (want == nil) || got != nil && *got != *want {
			t.Errorf("find(%d) = %+v, want %+v", addr, got, want)
		}
	}
}
