package rebufflight_test

import (
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebufflight"
)

// The docs warn of this. If Arrow's reader ever becomes safe to scope, they should say so.
func TestScopingCorruptsStockReader(t *testing.T) {
	if testutil.Race {
		t.Skip("the mistake is a data race")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection may leave a message unrecycled
	words := randomColumn(0, rows)
	batches := series(8, func(seed int) arrow.RecordBatch { return dictionaryBatch(seed, words) })
	for _, route := range routes {
		t.Run(route.name, func(t *testing.T) {
			receiver := pooled(t, rebuf.WithScopes(methods...))
			count, corrupt := 0, 0
			must(t, route.transfer(t, peer{}, receiver, sendStock(batches), readingStock(func(batch arrow.RecordBatch) {
				receiver.churn()
				if !array.RecordEqual(batch, batches[count]) {
					corrupt++
				}
				count++
			})))
			if corrupt < 7 {
				t.Errorf("%d of %d batches were corrupt, want at least 7", corrupt, count)
			}
		})
	}
}

func TestScopingSparesStockWriter(t *testing.T) {
	batches := series(4, growingDictionary)
	eachRoute(t, func(t *testing.T, route route, p peer) {
		var retained shelf
		must(t, route.transfer(t, p, p, sendStock(batches), reading(retained.retain)))
		var forwarded shelf
		must(t, route.transfer(t, p, p, sendStock(retained), reading(forwarded.retain)))
		retained.check(t, batches)
		p.churn()
		forwarded.check(t, batches)
	})
}

// Each mistake crashes, and so runs in a process of its own.
func TestCheckerCatchesMistakes(t *testing.T) {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		t.Skip("rebuftest cannot trap an access here")
	}
	const variable = "REBUFFLIGHT_MISTAKE"
	var kept string
	mistakes := map[string]receiveFunc{
		"stock reader": readingStock(func(batch arrow.RecordBatch) { t.Log(batch.Column(0).ValueStr(0)) }),
		"string kept past its batch": reading(func(reader *rebufflight.Reader) {
			t.Log(kept)
			kept = reader.RecordBatch().Column(1).(*array.String).Value(0)
		}),
	}
	if mistake := mistakes[os.Getenv(variable)]; mistake != nil {
		batches := series(3, func(seed int) arrow.RecordBatch {
			return batchOf(oneDictionary(seed).Column(0), textColumn(seed, rows))
		})
		must(t, doGet.transfer(t, peer{}, checked(t, rebuf.WithScopes(methods...)), sendStock(batches), mistake))
		return
	}
	for name := range mistakes {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+name)
		out, _ := child.CombinedOutput() // its failure is the point
		if want := "after their release"; !strings.Contains(string(out), want) {
			t.Errorf("%s: want a report that mentions %q, got:\n%s", name, want, out)
		}
	}
}
