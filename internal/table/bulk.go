package table

import (
	"reflect"
	"unsafe"
)

// In bulk, a message's small parts share chunks, which are never reused.
//
// A kept part pins its chunk, and so all that its neighbours point to. To bound that, a long
// message is cut into segments: runs of short sub-messages, whose chunks hold nothing else. What
// leads to those is the spine: the long sub-messages, with their lists and wrappers. The spine is
// in no chunk, so no chunk points to another segment. A sub-message of the spine that occurs twice
// would break that, by merging into a part of an earlier segment, so the library takes such input.

const (
	// A segment has about a sixteenth of the message's encoding, within these bounds. Larger ones
	// take fewer chunks, but expose so much that the guard refuses them for part of each cycle.
	minSegment, maxSegment = 1 << 10, 8 << 10
	// maxBulkChunk leaves room for the header that the runtime adds to an allocation with pointers.
	maxBulkChunk = 16<<10 - 8
	// minBulkInput is the size of the smallest message that has enough parts to gain from chunks.
	minBulkInput = 256
)

// bulkState is the part of a decoder that only bulk allocation needs.
type bulkState struct {
	onSpine bool
	// segmentSlabs are the decoder's slabs, which it hides while it is on the spine.
	segmentSlabs []slab
	supplies     []supply // by the number of the shape
	touched      []int    // the shapes that the current segment has used

	// These are in bytes of the encoding. The current segment has decoded segmentUsed so far.
	segmentLimit, segmentUsed, segmentExpected int
	undecoded                                  int // what the segments before it have left
	longestInSegment                           int // a longer sub-message is part of the spine
	// segmentBytes is the memory of the current segment, and largestSegment the most so far.
	segmentBytes, largestSegment int
	// segmentLeaves is how many leaf chunks the current segment points to, and mostLeaves the most so far.
	segmentLeaves, mostLeaves int
	leafCounted               bool // whether segmentLeaves includes the current leaf chunk
}

// A supply makes the chunks of one shape, by what recent segments have needed.
type supply struct {
	holder reflect.Value // an addressable slice, which is nil between calls
	// ratio is the memory that recent segments took for each byte of their encoding.
	ratio   float32
	taken   uintptr // from the current segment's earlier chunks
	touched bool
}

func (d *decoder) beginBulk(size int) {
	d.segmentLimit = min(max(size/16, minSegment), maxSegment)
	d.segmentUsed, d.undecoded, d.largestSegment, d.mostLeaves = 0, size, 0, 1
	d.segmentExpected = min(size, d.segmentLimit)
	d.longestInSegment = d.segmentLimit
	if d.Payloads != nil { // the guard cannot weigh pooled memory, so no segment may point to it
		d.longestInSegment = min(d.segmentLimit, d.PayloadFrom)
	}
	d.onSpine = size > d.longestInSegment
	if !d.onSpine {
		d.segmentUsed, d.slabs = size, d.segmentSlabs
	}
}

// leaveSpine comes before a sub-message of the spine. It reports whether that is short enough
// for a segment. ReturnToSpine must follow.
func (d *decoder) leaveSpine(size int) bool {
	const head = 2 // the least that a tag and a length take
	if size > d.longestInSegment {
		return false
	}
	if d.segmentUsed > 0 && d.segmentUsed+size+head > d.segmentLimit {
		d.endSegment()
	}
	if d.segmentUsed == 0 {
		// Neighbours tend to be alike, so the segment will hold about as many as fit.
		d.segmentExpected = max(min(d.segmentLimit/(size+head)*(size+head), d.undecoded), size)
	}
	d.segmentUsed += size + head
	d.onSpine, d.slabs = false, d.segmentSlabs
	return true
}

// returnToSpine comes after a sub-message, and is told whether that left the spine.
func (d *decoder) returnToSpine(left bool) {
	if left {
		d.onSpine, d.slabs = true, nil
	}
}

// endSegment leaves the current chunks to the collector, and learns from them.
func (d *decoder) endSegment() {
	for _, number := range d.touched {
		s := &d.supplies[number]
		ratio := float32(s.taken+d.segmentSlabs[number].used) / float32(max(d.segmentUsed, 1))
		if s.ratio == 0 {
			s.ratio = ratio
		}
		s.ratio += (ratio - s.ratio) / 8
		s.taken, s.touched = 0, false
		d.segmentSlabs[number] = slab{}
	}
	d.touched = d.touched[:0]
	d.largestSegment, d.mostLeaves = max(d.largestSegment, d.segmentBytes), max(d.mostLeaves, d.segmentLeaves)
	d.undecoded -= d.segmentUsed
	d.segmentUsed, d.segmentBytes, d.segmentLeaves, d.leafCounted = 0, 0, 0, false
}

// noteShared counts an allocation that a kept part of the current segment would pin.
func (d *decoder) noteShared(p unsafe.Pointer, n int) {
	d.segmentBytes += n
	d.shared += n
	d.meter.Note((*byte)(p), n)
}

// takeInBulk is take, when the slab's chunk has no room.
func (d *decoder) takeInBulk(s *shape, n uintptr) unsafe.Pointer {
	if s == bytesShape && n <= maxLeaf {
		return d.takeLeaf(n, d.leaves.used)
	}
	if s.layout == noPointers && n <= maxLeaf {
		return d.takeLeaf(n, wordAligned(d.leaves.used))
	}
	if d.onSpine || s.layout == noPointers || n > maxBulkChunk/2 {
		p := s.allocate(n)
		d.noteOrdinary(p, int(n))
		return p
	}
	if s.number >= len(d.supplies) {
		d.supplies = append(d.supplies, make([]supply, s.number+1-len(d.supplies))...)
		d.segmentSlabs = append(d.segmentSlabs, make([]slab, s.number+1-len(d.segmentSlabs))...)
		d.slabs = d.segmentSlabs
	}
	supply, current := &d.supplies[s.number], &d.slabs[s.number]
	if !supply.touched {
		supply.touched = true
		d.touched = append(d.touched, s.number)
	}
	supply.taken += current.used
	*current = supply.nextChunk(s, n, d.segmentExpected)
	d.noteOrdinary(current.base, int(current.limit))
	return current.base
}

// nextChunk returns a chunk whose first n bytes are used. What is left over at the end of a
// segment is wasted. So the first chunk is a little short of the expected amount, which the
// allocator rounds up, and any that are needed beyond it are small.
func (s *supply) nextChunk(of *shape, n uintptr, segmentSize int) slab {
	want := s.taken / 16
	if s.ratio == 0 {
		want = s.taken
	}
	if expected := uintptr(0.92 * s.ratio * float32(segmentSize)); expected > s.taken {
		want = max(want, expected-s.taken)
	}
	want = min(want, maxBulkChunk)
	if want < n+3*of.size { // a chunk for so few would waste more than it saves
		return slab{of.allocate(n), n, n}
	}
	if !s.holder.IsValid() {
		s.holder = reflect.New(reflect.SliceOf(of.goType)).Elem()
	}
	s.holder.Grow(int(want / of.size)) // rounded up to what the allocator gives anyway
	chunk := slab{s.holder.UnsafePointer(), n, uintptr(s.holder.Cap()) * of.size}
	s.holder.SetZero()
	return chunk
}
