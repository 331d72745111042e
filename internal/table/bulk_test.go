package table_test

import (
	"bytes"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/table"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// checkKeptHeaders keeps the header of one row of each message, with no collection to warn the
// guard. Those must pin no more than about its budget.
func checkKeptHeaders[M interface {
	proto.Message
	GetChild() M
	GetChildren() []M
}](t *testing.T, schema M, encoded []byte, lending message.Lending, messages int) {
	const memoryLimit, budget = 256 << 20, 8 << 20
	testutil.SkipAllocationTest(t)
	testutil.Alone(t, func(t *testing.T) {
		debug.SetMemoryLimit(memoryLimit)
		debug.SetGCPercent(-1)
		coder, frames := newRig(0).bulk, testutil.Frames(encoded)
		header := func(i int) M {
			m := proto.CloneOf(schema)
			loan, err := coder.Decode(frames, m, table.Of(m), lending)
			if err != nil {
				t.Fatal(err)
			}
			loan.Memory.Abandon()
			return m.GetChildren()[i%len(m.GetChildren())].GetChild()
		}
		for i := range 300 { // the guard comes to trust the type
			if i%100 == 99 {
				testutil.RunFinalizers(t)
			}
			header(i)
		}
		before, kept := testutil.LiveHeap(), make([]M, messages)
		for i := range kept {
			kept[i] = header(i)
		}
		if grown := testutil.LiveHeap() - before; grown > 2*budget {
			t.Errorf("%d headers hold %d MiB", messages, grown>>20)
		}
		runtime.KeepAlive(kept)
	})
}

// rows returns a list of n messages, each of which has a header and then the rest.
func rows(n int, rest []byte) (encoded []byte) {
	for i := range n {
		header := field(child, field(data, fmt.Append(nil, i)))
		encoded = append(encoded, field(children, header, rest)...)
	}
	return encoded
}

func TestGuardCountsEachLeafChunkOfASegment(t *testing.T) {
	cells := bytes.Repeat(field(list, make([]byte, 400)), 25)
	checkKeptHeaders(t, new(testpb.Proto3), rows(25, cells), message.LendNothing, 500)
}

func TestKeptPartPinsNoLentPayloadOfItsNeighbours(t *testing.T) {
	encoded := slices.Concat(rows(7, field(data, make([]byte, 1100))), field(data, make([]byte, 128<<10)))
	checkKeptHeaders(t, new(testpb.Proto3), encoded, message.LendPayloads, 4000)
}

func TestKeptPartPinsNothingThatIsMergedIntoItsNeighbours(t *testing.T) {
	twice := slices.Concat(field(child), rows(10, nil), field(child, field(data, make([]byte, 100<<10))))
	checkKeptHeaders(t, new(testpb.Proto3), twice, message.LendNothing, 500)
}

func TestGuardAllowsForExtensionsOfEmptyMessages(t *testing.T) {
	const extraChild = 101
	extension := field(extraChild, bytes.Repeat(field(children), 40))
	checkKeptHeaders(t, new(testpb.Proto2), rows(10, extension), message.LendNothing, 1000)
}
