package usage

import (
	"bytes"
	"errors"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Headroom returns how many bytes can be allocated between one collection and the next.
func Headroom() float64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"}}
	metrics.Read(samples)
	live, goal := samples[0].Value.Uint64(), samples[1].Value.Uint64()
	return float64(goal - min(live, goal))
}

// GrowToGoal takes the heap through one cycle of garbage, as any program that has run for long has
// been. Otherwise a contender with little garbage would show a peak that it cannot keep to, and
// pay in every operation for the first touch of a page.
func GrowToGoal() {
	const piece = 256 << 10
	room := Headroom()
	gcPercent := debug.SetGCPercent(-1)
	for ; gcPercent > 0 && room >= piece; room -= piece {
		runtime.KeepAlive(bytes.Repeat([]byte{1}, piece))
	}
	runtime.GC()
	debug.SetGCPercent(gcPercent)
}

// CollectionCost runs a collection, and returns the CPU time of the given share of it.
func CollectionCost(share float64) (time.Duration, error) {
	before, _, errBefore := Process()
	runtime.GC()
	after, _, errAfter := Process()
	return time.Duration(share * float64(after-before)), errors.Join(errBefore, errAfter)
}
