package address_test

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/rebuf/rebuf/internal/address"
)

// There are several keys for each bucket, so values keep moving in and out of their places.
func TestMapAgreesWithAGoMap(t *testing.T) {
	random, m, want := rand.New(rand.NewPCG(1, 2)), new(address.Map[int]), make(map[uintptr]int)
	for step := 1; step <= 200_000; step++ {
		key, keep := uintptr(random.IntN(1000)), random.IntN(3) > 0
		before, had := want[key]
		got, found := before, had
		change := func(value *int) bool {
			got, *value, want[key] = *value, step, step
			if !keep {
				delete(want, key)
			}
			return keep
		}
		switch random.IntN(5) {
		case 4:
			m.Set(key, step)
			want[key] = step
		case 0:
			found = !m.Insert(key, step)
			if !had {
				want[key] = step
			}
		case 1:
			got = m.Remove(key)
			delete(want, key)
		case 2:
			m.Edit(key, change)
		case 3:
			found = false
			m.Update(key, func(value *int) bool {
				found = true
				return change(value)
			})
		}
		if got != before || found != had {
			t.Fatalf("step %d: key %d had %d (%t), want %d (%t)", step, key, got, found, before, had)
		}
		if step%10_000 == 0 {
			oldest := step - random.IntN(3)*500
			maps.DeleteFunc(want, func(_ uintptr, value int) bool { return value <= oldest })
			if anyLeft := m.Prune(func(value int) bool { return value <= oldest }); anyLeft != (len(want) > 0) {
				t.Fatalf("step %d: Prune reported %t with %d values left", step, anyLeft, len(want))
			}
		}
	}
}
