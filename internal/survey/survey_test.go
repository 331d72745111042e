package survey

import (
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
)

func TestNamesAreBounded(t *testing.T) {
	s := &Survey{IsOwn: func(string) bool { return true }}
	const callers, names = 4, MaxNames + 500
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for i := range names {
				s.Method("/a.B/M"+strconv.Itoa(i), i%2 == 0).Calls.Add(1)
			}
		})
	}
	running.Wait()
	count := 0
	for range s.Methods {
		count++
	}
	if count != MaxNames+1 {
		t.Errorf("%d names, want %d and Other", count, MaxNames)
	}
	if calls := s.Method(Other, true).Calls.Load(); calls != callers*(names-MaxNames) {
		t.Errorf("Other has %d calls, want all those of the last %d names", calls, names-MaxNames)
	}
}

func TestNamesAreUTF8(t *testing.T) {
	if name := new(Survey).Method("/a.B/\xff", true).Name; name != Other {
		t.Errorf("counted as %q, want %q", name, Other)
	}
}

func TestEstimatesAreWithinATenth(t *testing.T) {
	const messages = 200_000
	random := rand.New(rand.NewPCG(1, 2))
	for name, next := range map[string]func(i int) (size, result int){
		"all alike": func(int) (int, int) { return 1000, 6000 },
		"log-uniform sizes": func(int) (int, int) {
			size := int(math.Exp2(7 + 14*random.Float64()))
			return size, size * (3 + random.IntN(5))
		},
		"rare giants of another shape": func(i int) (int, int) {
			if i%20_000 == 19_999 {
				return 4 << 20, 40 << 20
			}
			return 100, 50
		},
		"two shapes in turn": func(i int) (int, int) { return 1000, 2000 + i%2*4000 },
	} {
		var f Flow
		var estimated, actual, measured int64
		for i := range messages {
			size, result := next(i)
			actual += int64(result)
			estimated += int64(f.estimate(size, func() Sizes {
				measured++
				return Sizes{Rest: result}
			}).Rest)
		}
		if math.Abs(float64(estimated-actual)) > float64(actual)/10 {
			t.Errorf("%s: estimated %d, want %d within 10%%", name, estimated, actual)
		}
		if measured > messages/50 {
			t.Errorf("%s: measured %d messages of %d, want at most 2%%", name, measured, messages)
		}
	}
}
