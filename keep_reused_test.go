package rebuf_test

import (
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
)

func TestKeptSmallMessageDoesNotHoldAnEarlierScopesLargeList(t *testing.T) {
	g := newRig(t)
	row := mustMarshal(g, newBlob(1, 100))
	before := testutil.LiveHeap()
	const loans = 10
	for range loans {
		_, earlier := g.r.NewScope(t.Context())
		rebuf.MakeIn[int64](earlier, 1<<20)
		earlier.Close()

		_, scope := g.r.NewScope(t.Context())
		small := new(blob)
		g.must(scope.Unmarshal(row, small))
		defer scope.Keep(small).Release()
		scope.Close()
	}
	if held := (testutil.LiveHeap() - before - int(g.r.Stats().IdleSlabBytes)) / loans; held > 2<<20 {
		t.Errorf("each Loan holds back %d MiB, want about 1 at most", held>>20)
	}
}
