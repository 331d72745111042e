// Package payload turns protobuf messages into gRPC's pieces and back, moving
// payloads (large bytes fields) as little as it can.
//
// Package table encodes most generated messages, and decodes those that are lent whole.
// For the rest, this package swaps each payload for a short placeholder, which gives a
// skeleton of the message, and has the protobuf library encode or decode that. Merging,
// presence, ordering, unknown fields and validation are therefore the library's own.
//
//   - Decoding scans the pieces for payloads, decodes the skeleton, and copies
//     each payload straight from the pieces to where its placeholder ended up.
//   - Encoding makes shallow copies of the messages on the way to each frozen
//     payload, encodes those, and sends the payloads between cuts of the result.
//
// Leaving a payload where it is, for the library to copy, is always correct.
// Both directions do so wherever looking further would cost more than the copy.
package payload

import (
	"cmp"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/idle"
)

// These apply when no threshold is set. Borrowing pays from a small size, as it
// spares the collector. Outside scopes, finding a payload only saves a copy, and so does
// a reference: each pays once it is quicker than that.
const (
	defaultThreshold         = 1 << 10
	defaultUnscopedThreshold = 16 << 10
	defaultShareThreshold    = 16 << 10
)

// Config holds a Coder's settings.
type Config struct {
	Heap       *block.Heap
	Budget     idle.Budget // for idle arenas
	Threshold  int         // the size from which a bytes field is a payload; 0 for the defaults
	VTProto    bool        // whether to use vtprotobuf's methods
	VTAliasing bool        // whether to use its aliasing decode outside scopes
}

// A Coder encodes and decodes messages. It is safe for concurrent use.
type Coder struct {
	heap      *block.Heap
	threshold int
	// unscopedThreshold is the size from which a payload is worth finding outside scopes.
	unscopedThreshold int
	// shareThreshold is the size from which a frozen payload is sent by reference.
	shareThreshold int
	plans          planCache
	dynamicPlans   dynamicPlans
}

// New returns a Coder.
func New(c Config) *Coder {
	return &Coder{
		heap:              c.Heap,
		threshold:         cmp.Or(c.Threshold, defaultThreshold),
		unscopedThreshold: cmp.Or(c.Threshold, defaultUnscopedThreshold),
		shareThreshold:    max(cmp.Or(c.Threshold, defaultShareThreshold), block.MinPiece),
		plans:             planCache{vtProto: c.VTProto, vtAliasing: c.VTAliasing, arenaBudget: arenaBudget{Budget: c.Budget}},
	}
}

// PlanOf returns the Plan of v, which may be of any type.
func (c *Coder) PlanOf(v any) *Plan { return c.plans.of(v) }

// MayHoldPayload reports whether an encoding of the given size, decoded by p, could hold a payload.
func (c *Coder) MayHoldPayload(size int, p *Plan) bool {
	return p.mayHoldPayloads() && size > c.threshold
}
