package trial

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rebuf/rebuf/bench/internal/sizes"
)

// A stamp is all that a message carries beside its payload. A response repeats
// its request's.
type stamp struct {
	sequence uint64
	sentAt   time.Duration // since the load began
}

// stampBytes is a stamp's size for the contenders that do without protobuf.
const stampBytes = 16

func (s stamp) encode(dst []byte) {
	binary.LittleEndian.PutUint64(dst, s.sequence)
	binary.LittleEndian.PutUint64(dst[8:], uint64(s.sentAt))
}

func decodeStamp(src []byte) stamp {
	return stamp{binary.LittleEndian.Uint64(src), time.Duration(binary.LittleEndian.Uint64(src[8:]))}
}

// An application is the work that every contender does. A sender produces each
// payload by copying it out of a catalog, as it would from a file or a cache,
// and the receiver checks it against the same catalog.
type application struct {
	requests, responses *catalog
}

func newApplication(spec Spec) (application, error) {
	app := application{requests: newCatalog(spec.Request, 1), responses: newCatalog(spec.Response, 2)}
	for _, c := range []*catalog{app.requests, app.responses} {
		c.fillStep = spec.FillStep
		if spec.Content == Text {
			if err := readGoSource(c.source, spec.TextDir); err != nil {
				return application{}, err
			}
		}
	}
	return app, nil
}

const (
	// Payloads start at this many different places in a catalog's source, so a
	// buffer that still holds an earlier one fails the check.
	startOffsets = 4099
	// probeStride is just under a page, so the check touches every page, and
	// every HTTP/2 frame several times, for little cost.
	probeStride = 4093
)

// A catalog gives each sequence number its payload. It is read-only.
type catalog struct {
	sizes    []int
	source   []byte
	fillStep int
}

func newCatalog(mix sizes.Mix, seed byte) *catalog {
	c := &catalog{sizes: mix.Sizes(), source: make([]byte, mix.Max()+startOffsets)}
	random := rand.NewChaCha8([32]byte{seed})
	_, _ = random.Read(c.source) // never fails
	rand.New(random).Shuffle(len(c.sizes), func(i, j int) { c.sizes[i], c.sizes[j] = c.sizes[j], c.sizes[i] })
	return c
}

// content returns the bytes that the payload of a message must hold. Senders
// copy them, and never send them by reference.
func (c *catalog) content(s stamp) []byte {
	return c.source[s.sequence%startOffsets:][:c.sizes[s.sequence%uint64(len(c.sizes))]]
}

// A draft is a payload that its sender has yet to produce.
type draft struct {
	content []byte
	step    int // bytes written at a time, or 0 for all at once
}

func (c *catalog) draft(s stamp) draft { return draft{c.content(s), c.fillStep} }

func (d draft) size() int { return len(d.content) }

// writeTo produces the payload in dst, which has its size.
func (d draft) writeTo(dst []byte) {
	done := 0
	for ; d.step > 0 && done+d.step < len(dst); done += d.step {
		copy(dst[done:done+d.step], d.content[done:])
	}
	copy(dst[done:], d.content[done:])
}

// check verifies a payload that arrived in one piece.
func (c *catalog) check(s stamp, payload []byte) error {
	if err := c.checkLength(s, len(payload)); err != nil {
		return err
	}
	return c.checkPiece(s, 0, payload)
}

func (c *catalog) checkLength(s stamp, length int) error {
	if want := len(c.content(s)); length != want {
		return fmt.Errorf("message %d has a payload of %d bytes, want %d", s.sequence, length, want)
	}
	return nil
}

// checkPiece verifies the part of a payload that begins at offset. It probes
// the same bytes however the payload is cut: one every probeStride, and the last.
func (c *catalog) checkPiece(s stamp, offset int, piece []byte) error {
	want := c.content(s)[offset:]
	intact := len(piece) == 0 || len(piece) < len(want) || piece[len(piece)-1] == want[len(piece)-1]
	for i := (probeStride - offset%probeStride) % probeStride; intact && i < len(piece); i += probeStride {
		intact = piece[i] == want[i]
	}
	if !intact {
		return fmt.Errorf("message %d has a corrupt payload", s.sequence)
	}
	return nil
}
