package scope

import (
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/idle"
)

// recent keeps the latest messages of busy streams through one collection.
//
// A stream refers to its latest message weakly, and spends most of its time waiting for the
// next. Without this, every collection would take one message from every stream. A stream
// that has fallen idle loses its message to the collection after.
var recent recentContents

// maxRecentBytes bounds what recent holds. A stream may turn out to have ended, and its last message
// then counts as live heap. Many of those would raise the collector's goal in every cycle.
const maxRecentBytes = 16 << 20

type recentContents struct {
	// releases counts how often the list has been emptied, and bytes what it holds. They change under mu.
	releases atomic.Uint64
	bytes    atomic.Int64

	mu   sync.Mutex
	list []*contents
}

// keep holds c until a collection has ended. The caller holds the lock that guards c.
func (r *recentContents) keep(c *contents) {
	weight := int64(c.memory.Weight())
	if r.holds(c) || r.bytes.Load()+weight > min(maxRecentBytes, idle.Cap()) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.list == nil {
		idle.AfterCollection(r.release)
	}
	r.list = append(r.list, c)
	r.bytes.Add(weight)
	c.keptUntil = r.releases.Load() + 1
}

func (r *recentContents) holds(c *contents) bool { return c.keptUntil > r.releases.Load() }

func (r *recentContents) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = nil
	r.bytes.Store(0)
	r.releases.Add(1)
}
