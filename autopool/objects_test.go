package autopool_test

import (
	"bytes"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"weak"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rebuf/rebuf/autopool"
	"github.com/rebuf/rebuf/internal/testutil"
)

type record struct {
	id   int
	data []byte
	next *record
}

func TestReusedMessageIsAsNew(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newObjects[anypb.Any](t, mib, kib)
	want := testutil.Pattern(1, kib)
	full, err := proto.Marshal(&anypb.Any{TypeUrl: "old", Value: want})
	if err != nil {
		t.Fatal(err)
	}
	message := p.Get()
	unknownField := []byte{15 << 3, 1}
	if err := proto.Unmarshal(append(full, unknownField...), message); err != nil {
		t.Fatal(err)
	}
	escaped := message.Value
	testutil.RunFinalizers(t)

	message = p.Get()
	if p.Stats().Hits != 1 || !proto.Equal(message, &anypb.Any{}) {
		t.Fatalf("got %v with %+v, want an empty message and a hit", message, p.Stats())
	}
	message.Value = append(message.Value[:0], make([]byte, kib)...)
	if !bytes.Equal(escaped, want) {
		t.Error("a slice that outlived its message changed")
	}
}

func TestPointerToAFieldKeepsTheObject(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newObjects[record](t, mib, 0)
	field := &p.Get().data
	*field = []byte("kept")
	for range 6 {
		testutil.RunFinalizers(t)
		p.Get().data = []byte("other")
	}
	if string(*field) != "kept" || p.Stats().Hits != 5 {
		t.Errorf("field = %q with %+v, want it unchanged after 5 hits", *field, p.Stats())
	}
}

func TestResetKeepsSlices(t *testing.T) {
	collectOnlyOnRequest(t)
	resets := 0
	p, err := autopool.NewObjectsAssumingNoEscape(mib, kib, func(r *record) {
		resets++
		*r = record{data: r.data[:0]}
	})
	if err != nil {
		t.Fatal(err)
	}
	*p.Get() = record{id: 1, data: make([]byte, kib)}
	testutil.RunFinalizers(t)
	if resets != 0 {
		t.Error("reset ran outside Get")
	}
	if r := p.Get(); resets != 1 || r.id != 0 || len(r.data) != 0 || cap(r.data) != kib {
		t.Errorf("after %d resets: id %d, length %d, capacity %d", resets, r.id, len(r.data), cap(r.data))
	}
}

func TestObjectAndItsSliceBothComeBack(t *testing.T) {
	collectOnlyOnRequest(t)
	objects, slices := newObjects[record](t, mib, 64*kib), newBytes(t, mib)
	objects.Get().data = slices.Make(64 * kib)
	testutil.RunFinalizers(t)
	if objects.Stats().IdleBytes == 0 || slices.Stats().IdleBytes != 0 {
		t.Errorf("objects %+v, slices %+v; want only the object back", objects.Stats(), slices.Stats())
	}
	testutil.RunFinalizers(t)
	if slices.Stats().IdleBytes != 64*kib {
		t.Errorf("slices %+v, want the slice back", slices.Stats())
	}
}

func TestReferencedBytesCountAgainstTheBudget(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newObjects[record](t, 4*mib, mib)
	testutil.RunFinalizers(t)
	before := testutil.LiveHeap()
	for range 16 {
		p.Get().data = make([]byte, mib)
	}
	testutil.RunFinalizers(t)
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	if grown := int(memory.HeapAlloc) - before; grown > 4*mib {
		t.Errorf("dropped objects hold %d bytes, on a budget of %d", grown, 4*mib)
	}
}

func TestObjectInACycleIsFreed(t *testing.T) {
	collectOnlyOnRequest(t)
	p := newObjects[record](t, mib, 0)
	r := p.Get()
	r.next = &record{next: r}
	ref := weak.Make(r)
	for range 4 {
		testutil.RunFinalizers(t)
	}
	if ref.Value() != nil || held(p.Stats()) != 0 {
		t.Errorf("the object is at %p with %+v, want it gone", ref.Value(), p.Stats())
	}
}

func TestAwkwardTypes(t *testing.T) {
	t.Run("empty", func(t *testing.T) { testType(t, struct{}{}) })
	t.Run("tiny", func(t *testing.T) { testType(t, byte(1)) })
	t.Run("pointer", func(t *testing.T) { testType(t, new(int)) })
	t.Run("with allocation header", func(t *testing.T) { testType(t, [200]*int{199: new(int)}) })
	t.Run("large", func(t *testing.T) { testType(t, [40000]byte{39999: 1}) })
}

// testType checks that objects arrive zeroed, that those in use stay as they
// were, and that the budget is free in the end.
func testType[T comparable](t *testing.T, dirty T) {
	collectOnlyOnRequest(t)
	p := newObjects[T](t, 8*mib, 0)
	var zero T
	var kept []*T
	for range 5 {
		for i := range 64 {
			object := p.Get()
			if *object != zero {
				t.Fatal("the object is not zeroed")
			}
			if *object = dirty; i == 0 {
				kept = append(kept, object)
			}
		}
		testutil.RunFinalizers(t)
	}
	testutil.CollectUntil(t, "the pool is empty", func() bool { return held(p.Stats()) == 0 })
	for _, object := range kept {
		if *object != dirty {
			t.Error("an object in use changed")
		}
	}
}

func TestConcurrentObjects(t *testing.T) {
	p := newObjects[record](t, mib, 0)
	var owners sync.WaitGroup
	for owner := range 4 {
		owners.Go(func() {
			for round := range 2000 {
				r := p.Get()
				fresh := r.id == 0
				r.id = owner + 1
				if round%500 == 0 {
					runtime.GC()
				}
				runtime.Gosched()
				if !fresh || r.id != owner+1 {
					t.Error("an object has two owners")
					return
				}
			}
		})
	}
	owners.Wait()
	if stats := p.Stats(); stats.Hits == 0 {
		t.Errorf("no reuse: %+v", stats)
	}
}

func TestObjectsTurnedOff(t *testing.T) {
	for _, p := range []*autopool.Objects[record]{nil, {}, newObjects[record](t, 0, 0)} {
		if p.Get() == nil {
			t.Error("Get returned nil")
		}
		wantStats(t, p.Stats(), autopool.Stats{})
	}
}

func TestNewObjectsErrors(t *testing.T) {
	reset := func(*record) {}
	for _, c := range []struct {
		budget, referenced int
		reset              func(*record)
		want               string
	}{
		{-1, 0, reset, "budget -1 is negative"},
		{mib, mib, reset, "has no room"},
		{mib, -1, reset, "referenced size -1"},
		{mib, math.MaxInt, reset, "out of range"},
		{mib, 0, nil, "reset is nil"},
	} {
		if _, err := autopool.NewObjectsAssumingNoEscape(c.budget, c.referenced, c.reset); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("error = %v, want one that mentions %q", err, c.want)
		}
	}
}
