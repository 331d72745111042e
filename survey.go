package rebuf

// WithSurvey counts the traffic of every method, served or called, and what scoping it
// would save, in [Stats.Traffic]. Package rebufdebug ranks the result. A survey lends
// nothing, so any code is safe. It pauses while the kill switch has everything off.
//
// With [WithSampling] too, it makes a dry run. One in so many of the messages that unscoped
// methods receive is watched as if it were borrowed, in memory that is never reused. That
// finds a method that keeps its messages, but not a brief late read, which takes package
// rebuftest. It watches up to 32 payloads and 32 other parts of each sample, from a second after a
// unary call, or from a stream's next Recv. It needs rebuf's codec, and does not run under rebuftest
// or grpc.EnableTracing.
//
// No name comes from a peer. A method is counted under its name only if it is registered, scoped,
// called through generated code, or has its descriptor linked in. Each attempt of a call counts.
func WithSurvey() Option {
	return func(c *config) { c.Survey = true }
}

// TrafficStats describes the calls of one method, scoped or not, served and made alike.
// Sizes are those of the encoded messages, before compression.
type TrafficStats struct {
	Calls            uint64
	ReceivedMessages uint64

	ReceivedBytes        uint64
	ReceivedPayloadBytes uint64 // the part of ReceivedBytes that is in payloads
	SentBytes            uint64
	SentPayloadBytes     uint64 // the part of SentBytes that is in payloads

	// These are the allocation that WithScopes, or else WithMessageScopes, would avoid for
	// received messages. They leave out what a scope does not recycle, such as a stream's last
	// message and a failed call's request. The second is an estimate from samples.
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
	if r.inner().Survey() == nil {
		return nil
	}
	traffic := make(map[string]TrafficStats)
	for m := range r.inner().Survey().Methods {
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
