package compressor

import (
	"runtime"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/idle"
)

// maxIdleBytes caps one list of idle state, unless the memory limit sets a lower cap. It
// grows on large machines, where more messages are in progress at once.
var maxIdleBytes = int64(max(64, 4*runtime.GOMAXPROCS(0))) << 20

// newIdleList returns a list that holds state between messages.
func newIdleList[State any]() *idle.List[State] {
	return idle.NewList[State](&idle.Budget{Max: maxIdleBytes, FollowsLimit: true, Reserved: new(atomic.Int64)})
}
