package survey

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/table"
)

const (
	// A message of up to fewParts is measured every time. For larger ones, a sample stands in.
	fewParts = 64
	// Such a message is measured for certain if it has one in so many of all their bytes so far. At
	// least one in so many of the rest are.
	exactShare = 256
	rarest     = 256
	// Each sample takes so much of the earlier ones' weight, so that estimates follow a change in traffic.
	fading = 1.0 / 16
)

// Sizes is the memory that a scope would lend to a message.
type Sizes struct {
	Payloads int
	Rest     int // which only a message scope lends
}

// A Flow counts the messages that go one way. It is safe for concurrent use.
type Flow struct {
	Bytes, PayloadBytes atomic.Uint64
	received            bool // whether groups are left out, as a scope leaves them

	mu    sync.Mutex // guards the rest, which is for messages of many parts
	total float64    // of their encodings
	// Each class is for encodings four times the size of the last one's. In its sums, each sample is
	// weighted by how many messages it stands for.
	classes [12]struct{ encoded, payloads, rest float64 }
}

// Add counts v, whose encoding had the given size, and returns what a scope would lend to it, or an
// estimate of that. A payload has at least threshold bytes.
func (f *Flow) Add(v any, size, threshold int) (sizes Sizes) {
	if t := table.Of(v); t != nil && t.Decodes() && size > 0 {
		var complete bool
		sizes, complete = f.measure(v.(proto.Message), t, threshold, fewParts)
		if !complete {
			sizes = f.estimate(size, func() Sizes {
				all, _ := f.measure(v.(proto.Message), t, threshold, math.MaxInt)
				return all
			})
		}
	}
	f.Bytes.Add(uint64(size))
	f.PayloadBytes.Add(uint64(min(sizes.Payloads, size)))
	return sizes
}

// measure reports false if it could not look at all of m, as when that has more than limit parts.
func (f *Flow) measure(m proto.Message, t *table.Type, threshold, limit int) (sizes Sizes, complete bool) {
	complete = t.EachPart(m, func(p table.Part) bool {
		switch {
		case p.Kind == table.UnknownPart || p.InGroup && f.received:
		case p.Kind == table.BytesPart && len(p.Memory) >= threshold:
			sizes.Payloads += len(p.Memory)
		default:
			sizes.Rest += len(p.Memory)
		}
		limit--
		return limit >= 0
	})
	return sizes, complete
}

// estimate measures a random few messages, and scales the others by what those of about their size
// showed. Larger ones are likelier to be chosen, since a rare one can make up most of a total.
func (f *Flow) estimate(size int, measure func() Sizes) Sizes {
	class, encoded := &f.classes[min(bits.Len(uint(size))/2, len(f.classes)-1)], float64(size)
	f.mu.Lock()
	f.total += encoded
	known, chance := *class, min(max(exactShare*encoded/f.total, 1.0/rarest), 1)
	f.mu.Unlock()
	if known.encoded == 0 {
		chance = 1
	}
	if rand.Float64() >= chance {
		scale := encoded / known.encoded
		return Sizes{int(math.Round(scale * known.payloads)), int(math.Round(scale * known.rest))}
	}
	sizes := measure()
	f.mu.Lock()
	defer f.mu.Unlock()
	class.encoded += encoded/chance - fading*class.encoded
	class.payloads += float64(sizes.Payloads)/chance - fading*class.payloads
	class.rest += float64(sizes.Rest)/chance - fading*class.rest
	return sizes
}
