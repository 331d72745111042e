package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/rebuf/rebuf/internal/testutil"
)

// A choice is one value of an enumeration, and its share of the draws.
type choice struct {
	name   string
	weight int
}

func draw[T ~int](random *rand.Rand, choices []choice) T {
	total := 0
	for _, c := range choices {
		total += c.weight
	}
	i := 0
	for n := random.IntN(total); n >= choices[i].weight; i++ {
		n -= choices[i].weight
	}
	return T(i)
}

// A method is one of the Blobs service's.
type method int

const (
	unary method = iota
	unscopedUnary
	upload
	download
	chat
)

var methods = [...]choice{
	unary: {"Call", 4}, unscopedUnary: {"Other", 1}, upload: {"Upload", 1}, download: {"Download", 1}, chat: {"Chat", 1},
}

// A scoping is how a site's Recycler allocates what it receives.
type scoping int

const (
	payloadScopes scoping = iota
	messageScopes
	exactObjects
	bulkObjects
)

var scopings = [...]choice{
	payloadScopes: {"payload scopes", 3}, messageScopes: {"message scopes", 3}, exactObjects: {"exact", 1}, bulkObjects: {"bulk", 1},
}

// A fault is what goes wrong during a call, or just before it.
type fault int

const (
	noFault fault = iota
	cancellation
	deadline
	handlerError
	killedConnection
	serverStop
	serverGracefulStop
	forcedCollection
	poolChurn
	killSwitch
	impatientLayer
)

var faults = [...]choice{
	noFault: {"none", 838}, cancellation: {"cancellation", 35}, deadline: {"deadline", 35}, handlerError: {"handler error", 35},
	killedConnection: {"killed connection", 3}, serverStop: {"restart by Stop", 1}, serverGracefulStop: {"restart by GracefulStop", 1},
	forcedCollection: {"forced collection", 3}, poolChurn: {"pool churn", 3}, killSwitch: {"kill switch", 6},
	impatientLayer: {"impatient layer", 40},
}

// A source is where a sender gets a payload's memory.
type source int

const (
	fromPlain source = iota // overwritten as soon as Send returns
	fromMake
	fromAlloc
	fromMakeIn
	fromBuffer
	fromSlice
	fromSplit
	fromReadAll
	fromWrap
	fromWrapSlice
	fromBackend
	fromChunks  // for all of a stream's messages, or none
	fromRequest // a response that passes on the payload it received
)

var sources = [...]choice{
	fromPlain: {"plain", 2}, fromMake: {"Make", 2}, fromAlloc: {"Alloc", 2}, fromMakeIn: {"MakeIn", 1}, fromBuffer: {"Buffer", 2},
	fromSlice: {"Slice", 1}, fromSplit: {"Split", 1}, fromReadAll: {"ReadAll", 1},
	fromWrap: {"Wrap", 1}, fromWrapSlice: {"slice of Wrap", 1}, fromBackend: {"backend", 2},
	fromChunks: {name: "Chunks"}, fromRequest: {name: "echo"},
}

// A plan is everything about one call. The client and the server each derive it
// from the call's number, which every message carries.
type plan struct {
	number              int64
	site                scoping
	method              method
	clientScope         bool
	compressor          string // empty for none
	requests, responses []message
	layers              [mostLayers]behaviour
	fault               fault
	delay               time.Duration // until a cancellation or a deadline
	variant             int           // picks among the forms of the fault
}

func (p *plan) String() string {
	var layers []string
	for _, b := range p.layers {
		layers = append(layers, behaviours[b].name)
	}
	return fmt.Sprintf("call %d (%s; %s, client scope %t, compressor %q, fault %s, layers %q)",
		p.number, methods[p.method].name, scopings[p.site].name, p.clientScope, p.compressor, faults[p.fault].name, layers)
}

// A message is the plan for one payload.
type message struct {
	content []byte // part of the corpus, which rebuf never sees
	source  source
	held    bool // a Buffer goes to Scope.Hold, and is not released by the sender
	kept    bool // the receiver abandons its scope, and keeps it after the call
	loaned  bool // the receiver keeps it with a Loan
}

const (
	largestPayload = 7 << 19 // fits gRPC's default limit, even if compression expands it
	longestStream  = 8
	corpusBytes    = 2 * largestPayload
)

// A planner is read-only.
type planner struct {
	seed    uint64
	largest int // payload
	corpus  []byte
}

func newPlanner(seed uint64, largest int) *planner {
	corpus := testutil.Pattern(int(seed), corpusBytes)
	// The second half repeats itself at a short distance, so it compresses.
	for i := corpusBytes / 2; i < corpusBytes; i += 256 {
		copy(corpus[i+64:i+256], corpus[i-256:])
	}
	return &planner{seed: seed, largest: largest, corpus: corpus}
}

func (pl *planner) plan(number int64) *plan {
	random := rand.New(rand.NewPCG(pl.seed, uint64(number)))
	p := &plan{
		number: number, method: draw[method](random, methods[:]), clientScope: random.IntN(4) > 0,
		fault: draw[fault](random, faults[:]), variant: random.IntN(1 << 20),
		delay: time.Duration(logUniform(random, 20_000, 20_000_000)),
	}
	for i := range p.layers {
		p.layers[i] = draw[behaviour](random, behaviours[:])
	}
	p.site = draw[scoping](random, scopings[:])
	if i := random.IntN(10 * len(compressors)); i < len(compressors) {
		p.compressor = compressors[i]
	}

	requests, responses, streamed := 1, 1, 1+random.IntN(longestStream)
	if p.method == upload || p.method == chat {
		requests = streamed
	}
	if p.method == download || p.method == chat {
		responses = streamed
	}
	p.requests, p.responses = pl.messages(random, requests), pl.messages(random, responses)
	for i := range p.responses {
		if response := &p.responses[i]; requests == responses && response.source != fromChunks && random.IntN(8) == 0 {
			response.content, response.source = p.requests[i].content, fromRequest
		}
	}
	return p
}

func (pl *planner) messages(random *rand.Rand, count int) []message {
	messages := make([]message, count)
	for i := range messages {
		messages[i] = message{
			content: pl.excerpt(random, payloadSize(random)%(pl.largest+1)), source: draw[source](random, sources[:]),
			held: random.IntN(3) == 0, kept: random.IntN(20) == 0, loaned: random.IntN(5) == 0,
		}
	}
	if count > 1 && random.IntN(5) == 0 {
		size := max(1, min(payloadSize(random), pl.largest/count))
		rest := pl.excerpt(random, size*count-random.IntN(size))
		for i := range messages {
			n := min(size, len(rest))
			messages[i].content, messages[i].source, rest = rest[:n], fromChunks, rest[n:]
		}
	}
	return messages
}

func (pl *planner) excerpt(random *rand.Rand, size int) []byte {
	return pl.corpus[random.IntN(len(pl.corpus)-size):][:size]
}

// payloadSize averages about 35 KB.
func payloadSize(random *rand.Rand) int {
	switch n := random.IntN(1000); {
	case n < 20:
		return 0
	case n < 120: // thresholds, frames and size classes turn at powers of two
		return 1<<(10+random.IntN(7)) + random.IntN(3) - 1
	case n < 400:
		return logUniform(random, 1, 4<<10)
	case n < 935:
		return logUniform(random, 4<<10, 64<<10)
	case n < 995:
		return logUniform(random, 64<<10, 512<<10)
	}
	return logUniform(random, 512<<10, largestPayload)
}

func logUniform(random *rand.Rand, low, high float64) int {
	return int(low * math.Pow(high/low, random.Float64()))
}
