package rebuf

import (
	"github.com/rebuf/rebuf/autopool"
	"github.com/rebuf/rebuf/internal/guard"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/pool"
)

// Stats is a snapshot of a Recycler. Its counts run from the Recycler's creation.
// It encodes as JSON, so expvar can publish it.
type Stats struct {
	// Disabled reports whether the kill switch has turned everything off.
	Disabled bool
	// Pool covers all who use the pool, if it is shared.
	Pool pool.Stats
	// BorrowedBytes is the pooled memory in Buffers, Loans and scopes. What is
	// never released leaves the figure when it is collected.
	BorrowedBytes int64
	// IdleSlabBytes is the memory for whole messages that waits for reuse. With
	// Pool.IdleBytes, it counts against the pool's cap.
	IdleSlabBytes int64
	// Reclaim describes the memory that the collector hands back.
	Reclaim autopool.Stats
	// Guard covers the whole process, since all Recyclers share one.
	Guard GuardStats
	// Delegated counts the messages handed to another codec.
	Delegated uint64
	// Methods has an entry for each name given to WithScopes or WithMessageScopes.
	Methods map[string]MethodStats
	// Traffic is nil without WithSurvey. It has an entry for each method that has had a call,
	// by full name, up to 1,000. The rest are counted together as "other", and so is any
	// name that a peer may have made up.
	Traffic map[string]TrafficStats
}

// GuardStats describes the guard that bounds what kept parts pin. Under [WithBulkAllocation] the small
// parts of a message share chunks, and so do the strings of a message scope. Where the guard acts,
// a message gets an allocation for each of them instead, which only costs speed.
type GuardStats struct {
	// PinnedBytes estimates the chunks that have been alive for three collections or more. BudgetBytes
	// bounds those together with what newer messages could pin. It follows the memory limit.
	PinnedBytes, BudgetBytes int64
	// ExactMessages counts the messages for which the guard has acted, because their type is in
	// ExactTypes or because the budget was used up until the next collection.
	ExactMessages uint64
	// ExactTypes has the full names of the types whose chunks are being kept now, in order.
	ExactTypes []string
}

// MethodStats describes the calls of one scoped method, served and made alike.
// If it stays at zero, the name matches nothing, or a client's contexts have no
// scope.
type MethodStats struct {
	// Disabled reports whether Disable has named the method.
	Disabled bool
	// Calls counts calls as they start. Each is counted again, as Recycled or
	// Abandoned, when its scope ends, unless that is lost to the collector.
	Calls     uint64
	Recycled  uint64
	Abandoned AbandonStats

	LiftedBytes uint64 // lent to received messages
	// These two may miss a message that many calls are sending at once.
	CopiedBytes     uint64 // of messages, sent by copying
	ReferencedBytes uint64 // of payloads sent by reference

	// These say what became of the bytes that were lent, to messages or by a handler's
	// Alloc or NewIn. A call that counts as Recycled may still leave some to the collector,
	// such as a stream's last message.
	RecycledBytes  uint64 // given back to the pool, and so the allocation that was avoided
	AbandonedBytes uint64 // left to the collector
}

// AbandonStats counts, by reason, the calls that left memory to the collector.
type AbandonStats struct {
	Failed     uint64 // the call returned an error or panicked
	Canceled   uint64 // its context had ended when the handler returned
	Requested  uint64 // the program called Scope.Abandon
	Disabled   uint64 // recycling was turned off, or an interceptor dropped the context's values
	OtherCodec uint64 // rebuf's codec did not encode what the handler or caller sent
	Overflowed uint64 // its scope was asked for more than it may hold
	// UnscopedHandler counts the unary calls made in a handler that had no scope of
	// its own, or had returned by the time of Close.
	UnscopedHandler uint64
}

// Stats returns a snapshot, which is cheap enough to take at every scrape.
func (r *Recycler) Stats() Stats {
	if r == nil {
		return Stats{Disabled: true}
	}
	state := r.inner()
	stats := Stats{
		Disabled:      state.Heap.Off(),
		Pool:          (*pool.Pool)(state.Heap.Pool).Stats(),
		BorrowedBytes: state.Heap.Borrowed(),
		IdleSlabBytes: state.Coder().Arenas.IdleBytes(),
		Reclaim:       autopool.Stats(state.Made.Stats()),
		Guard:         GuardStats(guard.Snapshot()),
		Delegated:     uint64(state.Delegated.Load()),
		Methods:       make(map[string]MethodStats, len(state.Methods)),
		Traffic:       r.traffic(),
	}
	for name, m := range state.Methods {
		stats.Methods[name] = MethodStats{
			Disabled: m.Off.Load(),
			Recycled: m.Count(scope.Recycled),
			Abandoned: AbandonStats{
				Failed:          m.Count(scope.Failed),
				Canceled:        m.Count(scope.Canceled),
				Requested:       m.Count(scope.Requested),
				Disabled:        m.Count(scope.Disabled),
				OtherCodec:      m.Count(scope.OtherCodec),
				Overflowed:      m.Count(scope.Overflowed),
				UnscopedHandler: m.Count(scope.UnscopedHandler),
			},
			Calls:           uint64(m.Calls.Load()), // last, so that it is never behind the outcomes
			LiftedBytes:     uint64(m.Lifted.Load()),
			CopiedBytes:     uint64(m.Copied.Load()),
			ReferencedBytes: uint64(m.Shared.Load()),
			RecycledBytes:   uint64(m.RecycledBytes.Load()),
			AbandonedBytes:  uint64(m.AbandonedBytes()),
		}
	}
	return stats
}

// TrafficStats describes the calls of one method, scoped or not, served and made alike.
// Sizes are those of the encoded messages, before compression. For messages of over 64 parts,
// payloads and savings are estimates from samples.
type TrafficStats struct {
	Calls            uint64
	ReceivedMessages uint64

	ReceivedBytes        uint64
	ReceivedPayloadBytes uint64 // the part of ReceivedBytes that is in payloads
	SentBytes            uint64
	SentPayloadBytes     uint64 // the part of SentBytes that is in payloads, but for streams that gRPC retries

	// These are the allocation that WithScopes, or else WithMessageScopes, would avoid for
	// received messages. They leave out what a scope does not recycle, such as a stream's last
	// message and a failed call's request.
	PayloadScopeSavingBytes uint64
	MessageScopeSavingBytes uint64

	// These count the messages that the dry run has watched, once it knows their fate. A kept
	// payload rules out both kinds of scope, and a kept part only WithMessageScopes.
	DryRunPassed      uint64 // dropped, with its payloads unchanged, which does not show that a scope is safe
	DryRunKeptPayload uint64 // a payload was referred to, or changed, long after a scope would have recycled it
	DryRunKeptPart    uint64 // no payload was kept, but a sub-message, list or small bytes field was
}

// traffic returns nil without a survey.
func (r *Recycler) traffic() map[string]TrafficStats {
	if r.inner().Survey == nil {
		return nil
	}
	traffic := make(map[string]TrafficStats)
	for m := range r.inner().Survey.Methods {
		// Payloads are read before their messages, so that they are never the greater.
		traffic[m.Name] = TrafficStats{
			DryRunPassed:            m.DryRun.Passed.Load(),
			DryRunKeptPayload:       m.DryRun.KeptPayload.Load(),
			DryRunKeptPart:          m.DryRun.KeptPart.Load(),
			PayloadScopeSavingBytes: m.PayloadSaving.Load(),
			MessageScopeSavingBytes: m.MessageSaving.Load(),
			ReceivedPayloadBytes:    m.Received.PayloadBytes.Load(),
			ReceivedBytes:           m.Received.Bytes.Load(),
			ReceivedMessages:        m.ReceivedMessages.Load(),
			SentPayloadBytes:        m.Sent.PayloadBytes.Load(),
			SentBytes:               m.Sent.Bytes.Load(),
			Calls:                   m.Calls.Load(),
		}
	}
	return traffic
}
