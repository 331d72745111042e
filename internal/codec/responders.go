package codec

import (
	"sync"
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/survey"
)

const (
	bucketBits = 8
	bucketSize = 3 // so that a bucket fills one cache line
)

// responders says where to count each message that a server is about to encode. It keeps no
// message alive, and only statistics depend on it.
//
// Unlike marks, it lets calls share a message. Nothing says when an outer interceptor has
// refused a response, so its entry just stays, behind newer ones, until they push it out.
type responders struct {
	buckets [1 << bucketBits]responderBucket
	// byType has the latest Flow to be given a response of each type.
	byType [1 << bucketBits]struct {
		goType atomic.Uintptr
		flow   atomic.Pointer[survey.Flow]
	}
}

// A responderBucket has its newest entry first. The entries' fields are in arrays to avoid padding.
type responderBucket struct {
	mu       sync.Mutex // guards the rest
	messages [bucketSize]uintptr
	flows    [bucketSize]*survey.Flow
	waiting  [bucketSize]uint16 // how many encodings are to come; 0 for a free entry
}

// put has one encoding of message counted in flow. A nil flow is for one that its sender counts.
func (r *responders) put(message any, flow *survey.Flow) {
	key := address.OfObject(message)
	b := &r.buckets[address.Spread(key, bucketBits)]
	b.mu.Lock()
	place, waiting := b.placeFor(key, flow)
	for i := place; i > 0; i-- {
		b.messages[i], b.flows[i], b.waiting[i] = b.messages[i-1], b.flows[i-1], b.waiting[i-1]
	}
	b.messages[0], b.flows[0], b.waiting[0] = key, flow, waiting+1
	b.mu.Unlock()
	if flow != nil {
		r.noteType(message, flow)
	}
}

// placeFor returns the entry that has key and flow, with its count, or else a free one or the oldest.
func (b *responderBucket) placeFor(key uintptr, flow *survey.Flow) (place int, waiting uint16) {
	place = bucketSize - 1
	for i := bucketSize - 1; i >= 0; i-- {
		switch {
		case b.waiting[i] == 0:
			place = i
		case b.messages[i] == key && b.flows[i] == flow:
			return i, b.waiting[i]
		}
	}
	return place, 0
}

// take undoes one put of message, and returns its flow.
func (r *responders) take(message any) (_ *survey.Flow, found bool) {
	key := address.OfObject(message)
	b := &r.buckets[address.Spread(key, bucketBits)]
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range bucketSize {
		if b.messages[i] == key && b.waiting[i] > 0 {
			b.waiting[i]--
			return b.flows[i], true
		}
	}
	return nil, false
}

func (r *responders) noteType(message any, flow *survey.Flow) {
	key := address.OfType(message)
	slot := &r.byType[address.Spread(key, bucketBits)]
	// Most calls write nothing, so that cores can share the cache line.
	if slot.flow.Load() != flow || slot.goType.Load() != key {
		slot.flow.Store(flow)
		slot.goType.Store(key)
	}
}

// mayHave reports false if no unary response has had message's type, as is usual for a stream's.
func (r *responders) mayHave(message any) bool {
	return r.byType[address.Spread(address.OfType(message), bucketBits)].goType.Load() != 0
}

// guess returns the likeliest flow for a message that was not put, or nil. An outer
// interceptor that replaces a response keeps its type, and does so moments after the put.
func (r *responders) guess(message any) *survey.Flow {
	key := address.OfType(message)
	slot := &r.byType[address.Spread(key, bucketBits)]
	if slot.goType.Load() != key {
		return nil
	}
	return slot.flow.Load()
}
