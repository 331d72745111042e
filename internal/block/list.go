package block

// A List owns handles that end together. The zero List is empty. It is not safe
// for concurrent use, and of two copies only one may be used.
type List struct {
	head   *slot
	weight int
}

// Add takes h over, which makes it stale. The method may be nil.
func (l *List) Add(h Handle, method *Method) {
	if s := h.consume("Hold"); s != nil {
		s.method = method
		l.push(s)
	}
}

func (l *List) push(s *slot) {
	pinned := s.block.size
	if s.block.wrapped {
		pinned = len(s.data) // the rest is the caller's to account for
	}
	l.weight += max(pinned, MinPiece)
	s.next, l.head = l.head, s
}

// Grow counts n more bytes for the resource that the list's newest handle stands for.
func (l *List) Grow(n int) {
	b := l.head.block
	b.size += n
	b.record.count(b.heap, n)
	if method := b.record.borrower; method != nil {
		b.record.lendTo(method, b.size)
	}
}

// Charge adds to the list's weight other memory that stays alive for as long as its own.
func (l *List) Charge(bytes int) { l.weight += bytes }

// Empty reports whether the list has no handles.
func (l *List) Empty() bool { return l.head == nil }

// Weight returns about how many bytes the list keeps in use.
func (l *List) Weight() int { return l.weight }

// Slices yields the bytes of each handle.
func (l *List) Slices(yield func([]byte) bool) {
	for s := l.head; s != nil; s = s.next {
		if !yield(s.data) {
			return
		}
	}
}

// LendTo counts the list's blocks, which are new, as lent to a call of method. It
// returns their size.
func (l *List) LendTo(method *Method) (size int) {
	for s := l.head; s != nil; s = s.next {
		s.method = method
		s.block.track().lendTo(method, s.block.size)
		size += s.block.size
	}
	return size
}

// ShareWith gives other a handle of its own to each of the list's blocks.
func (l *List) ShareWith(other *List) {
	for s := l.head; s != nil; s = s.next {
		other.Add(s.derive(0, len(s.data)), s.method)
	}
}

// Freeze freezes the blocks of up to maxSize bytes.
func (l *List) Freeze(maxSize int) {
	for s := l.head; s != nil; s = s.next {
		if s.block.resource == nil && s.block.size <= maxSize {
			s.block.freeze()
		}
	}
}

// MoveTo empties the list into other.
func (l *List) MoveTo(other *List) {
	weight := other.weight + l.weight
	l.drain(other.push)
	other.weight = weight
}

// Release empties the list by releasing its handles.
func (l *List) Release() { l.drain(func(s *slot) { s.release(false) }) }

// ReleaseAfterCall is Release at the end of a served call, when none of the
// handler's variables exist any more.
func (l *List) ReleaseAfterCall() { l.drain(func(s *slot) { s.release(true) }) }

// Abandon empties the list, and leaves its bytes to the collector.
func (l *List) Abandon() { l.AbandonFor(WithItsCall) }

// AbandonFor is Abandon for the given cause.
func (l *List) AbandonFor(cause Cause) { l.drain(func(s *slot) { s.abandon(cause) }) }

func (l *List) drain(take func(*slot)) {
	s := l.head
	*l = List{}
	for s != nil {
		next := s.next
		take(s)
		s = next
	}
}
