package series

import (
	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/pool"
)

// Dashboards and alerts depend on these names, labels and units: add, but never
// change.

// OfRecycler lists the metrics that describe a whole Recycler.
var OfRecycler = []Metric[rebuf.Stats]{{
	Name: "rebuf.disabled", Kind: Flag,
	Help:   "1 if the kill switch has turned all recycling off.",
	Series: only(func(s *rebuf.Stats) int64 { return flag(s.Disabled) }),
}, {
	Name: "rebuf.borrowed", Kind: Level, Unit: Bytes,
	Help:   "Pooled memory that is in Buffers and scopes.",
	Series: only(func(s *rebuf.Stats) int64 { return s.BorrowedBytes }),
}, {
	Name: "rebuf.codec.delegations", Kind: Counter, Unit: "{message}",
	Help:   "Messages handed to another codec.",
	Series: only(func(s *rebuf.Stats) int64 { return int64(s.Delegated) }),
}, {
	Name: "rebuf.pool.gets", Kind: Counter, Unit: "{get}",
	Help:  "Requests for a buffer from the pool.",
	Label: "result",
	Series: []Series[rebuf.Stats]{
		{"hit", overClasses(func(c pool.ClassStats) uint64 { return c.Hits })},
		{"borrow", overClasses(func(c pool.ClassStats) uint64 { return c.Borrows })},
		{"miss", overClasses(func(c pool.ClassStats) uint64 { return c.Misses })},
		{"unpooled", func(s *rebuf.Stats) int64 { return int64(s.Pool.Unpooled) }},
	},
}, {
	Name: "rebuf.pool.drops", Kind: Counter, Unit: "{buffer}",
	Help:   "Buffers refused because the pool was full.",
	Series: only(overClasses(func(c pool.ClassStats) uint64 { return c.Drops })),
}, {
	Name: "rebuf.pool.idle", Kind: Level, Unit: Bytes,
	Help:   "Memory that waits in the pool.",
	Series: only(func(s *rebuf.Stats) int64 { return int64(s.Pool.IdleBytes) }),
}, {
	Name: "rebuf.slabs.idle", Kind: Level, Unit: Bytes,
	Help:   "Memory for whole messages that waits for reuse.",
	Series: only(func(s *rebuf.Stats) int64 { return s.IdleSlabBytes }),
}, {
	Name: "rebuf.pool.limit", Kind: Level, Unit: Bytes,
	Help:   "The cap on memory that waits in the pool.",
	Series: only(func(s *rebuf.Stats) int64 { return int64(s.Pool.MaxIdleBytes) }),
}, {
	Name: "rebuf.reclaim.gets", Kind: Counter, Unit: "{get}",
	Help:  "Requests for memory that the collector hands back.",
	Label: "result",
	Series: []Series[rebuf.Stats]{
		{"hit", func(s *rebuf.Stats) int64 { return int64(s.Reclaim.Hits) }},
		{"miss", func(s *rebuf.Stats) int64 { return int64(s.Reclaim.Misses) }},
	},
}, {
	Name: "rebuf.reclaim.returned", Kind: Counter, Unit: Bytes,
	Help:   "Memory that the collector has handed back.",
	Series: only(func(s *rebuf.Stats) int64 { return int64(s.Reclaim.ReturnedBytes) }),
}, {
	Name: "rebuf.reclaim.reused", Kind: Counter, Unit: Bytes,
	Help:   "Memory that the collector handed back and that was used again.",
	Series: only(func(s *rebuf.Stats) int64 { return int64(s.Reclaim.ReusedBytes) }),
}, {
	Name: "rebuf.reclaim.usage", Kind: Level, Unit: Bytes,
	Help:  "Memory charged to the reclaim budget.",
	Label: "state",
	Series: []Series[rebuf.Stats]{
		{"armed", func(s *rebuf.Stats) int64 { return int64(s.Reclaim.ArmedBytes) }},
		{"idle", func(s *rebuf.Stats) int64 { return int64(s.Reclaim.IdleBytes) }},
	},
}, {
	Name: "rebuf.reclaim.limit", Kind: Level, Unit: Bytes,
	Help:   "The reclaim budget.",
	Series: only(func(s *rebuf.Stats) int64 { return int64(s.Reclaim.BudgetBytes) }),
}, {
	Name: "rebuf.guard.pinned", Kind: Level, Unit: Bytes,
	Help:   "Shared chunks that kept parts of messages pin, in the whole process.",
	Series: only(func(s *rebuf.Stats) int64 { return s.Guard.PinnedBytes }),
}, {
	Name: "rebuf.guard.limit", Kind: Level, Unit: Bytes,
	Help:   "The guard's budget.",
	Series: only(func(s *rebuf.Stats) int64 { return s.Guard.BudgetBytes }),
}, {
	Name: "rebuf.guard.exact_messages", Kind: Counter, Unit: "{message}",
	Help:   "Messages that the guard kept from sharing chunks.",
	Series: only(func(s *rebuf.Stats) int64 { return int64(s.Guard.ExactMessages) }),
}}

// OfMethod lists the metrics that each scoped method has.
var OfMethod = []Metric[rebuf.MethodStats]{{
	Name: "rebuf.method.disabled", Kind: Flag,
	Help:   "1 if the method's own kill switch has turned its scopes off.",
	Series: only(func(m *rebuf.MethodStats) int64 { return flag(m.Disabled) }),
}, {
	Name: "rebuf.method.calls.started", Kind: Counter, Unit: "{call}",
	Help:   "Calls of a scoped method, served or made.",
	Series: only(func(m *rebuf.MethodStats) int64 { return int64(m.Calls) }),
}, {
	Name: "rebuf.method.calls.recycled", Kind: Counter, Unit: "{call}",
	Help:   "Calls whose memory was recycled.",
	Series: only(func(m *rebuf.MethodStats) int64 { return int64(m.Recycled) }),
}, {
	Name: "rebuf.method.calls.abandoned", Kind: Counter, Unit: "{call}",
	Help:  "Calls whose memory was left to the collector.",
	Label: "reason",
	Series: []Series[rebuf.MethodStats]{
		{"failed", func(m *rebuf.MethodStats) int64 { return int64(m.Abandoned.Failed) }},
		{"canceled", func(m *rebuf.MethodStats) int64 { return int64(m.Abandoned.Canceled) }},
		{"requested", func(m *rebuf.MethodStats) int64 { return int64(m.Abandoned.Requested) }},
		{"disabled", func(m *rebuf.MethodStats) int64 { return int64(m.Abandoned.Disabled) }},
		{"other_codec", func(m *rebuf.MethodStats) int64 { return int64(m.Abandoned.OtherCodec) }},
		{"overflowed", func(m *rebuf.MethodStats) int64 { return int64(m.Abandoned.Overflowed) }},
		{"unscoped_handler", func(m *rebuf.MethodStats) int64 { return int64(m.Abandoned.UnscopedHandler) }},
	},
}, {
	Name: "rebuf.method.lifted", Kind: Counter, Unit: Bytes,
	Help:   "Borrowed memory that payloads or whole messages were received into.",
	Series: only(func(m *rebuf.MethodStats) int64 { return int64(m.LiftedBytes) }),
}, {
	Name: "rebuf.method.lent", Kind: Counter, Unit: Bytes,
	Help:  "Bytes that were lent, by what became of them. The recycled ones are allocation avoided.",
	Label: "result",
	Series: []Series[rebuf.MethodStats]{
		{"recycled", func(m *rebuf.MethodStats) int64 { return int64(m.RecycledBytes) }},
		{"abandoned", func(m *rebuf.MethodStats) int64 { return int64(m.AbandonedBytes) }},
	},
}, {
	Name: "rebuf.method.sent", Kind: Counter, Unit: Bytes,
	Help:  "Bytes sent, by copy or by reference.",
	Label: "mode",
	Series: []Series[rebuf.MethodStats]{
		{"copy", func(m *rebuf.MethodStats) int64 { return int64(m.CopiedBytes) }},
		{"reference", func(m *rebuf.MethodStats) int64 { return int64(m.ReferencedBytes) }},
	},
}}

// OfTraffic lists the metrics that each method in a survey has.
var OfTraffic = []Metric[rebuf.TrafficStats]{{
	Name: "rebuf.traffic.calls", Kind: Counter, Unit: "{call}",
	Help:   "Calls of any method, served or made.",
	Series: only(func(t *rebuf.TrafficStats) int64 { return int64(t.Calls) }),
}, {
	Name: "rebuf.traffic.received_messages", Kind: Counter, Unit: "{message}",
	Help:   "Messages received.",
	Series: only(func(t *rebuf.TrafficStats) int64 { return int64(t.ReceivedMessages) }),
}, {
	Name: "rebuf.traffic.encoded", Kind: Counter, Unit: Bytes,
	Help:  "The size of the encoded messages, before compression.",
	Label: "direction",
	Series: []Series[rebuf.TrafficStats]{
		{"received", func(t *rebuf.TrafficStats) int64 { return int64(t.ReceivedBytes) }},
		{"sent", func(t *rebuf.TrafficStats) int64 { return int64(t.SentBytes) }},
	},
}, {
	Name: "rebuf.traffic.payload", Kind: Counter, Unit: Bytes,
	Help:  "The part of the encoded messages that is in payloads.",
	Label: "direction",
	Series: []Series[rebuf.TrafficStats]{
		{"received", func(t *rebuf.TrafficStats) int64 { return int64(t.ReceivedPayloadBytes) }},
		{"sent", func(t *rebuf.TrafficStats) int64 { return int64(t.SentPayloadBytes) }},
	},
}, {
	Name: "rebuf.traffic.avoidable", Kind: Counter, Unit: Bytes,
	Help:  "Allocation that a payload scope, or else a message scope, would avoid.",
	Label: "scope",
	Series: []Series[rebuf.TrafficStats]{
		{"payload", func(t *rebuf.TrafficStats) int64 { return int64(t.PayloadScopeSavingBytes) }},
		{"message", func(t *rebuf.TrafficStats) int64 { return int64(t.MessageScopeSavingBytes) }},
	},
}, {
	Name: "rebuf.traffic.dry_run_samples", Kind: Counter, Unit: "{sample}",
	Help:  "Messages that the dry run has watched, by what became of them.",
	Label: "result",
	Series: []Series[rebuf.TrafficStats]{
		{"passed", func(t *rebuf.TrafficStats) int64 { return int64(t.DryRunPassed) }},
		{"kept_payload", func(t *rebuf.TrafficStats) int64 { return int64(t.DryRunKeptPayload) }},
		{"kept_part", func(t *rebuf.TrafficStats) int64 { return int64(t.DryRunKeptPart) }},
	},
}}

func only[S Snapshot](read func(*S) int64) []Series[S] {
	return []Series[S]{{Read: read}}
}

// overClasses sums a count, since a series for each size class would be hundreds.
func overClasses(count func(pool.ClassStats) uint64) func(*rebuf.Stats) int64 {
	return func(s *rebuf.Stats) (sum int64) {
		for _, class := range s.Pool.Classes {
			sum += int64(count(class))
		}
		return sum
	}
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
