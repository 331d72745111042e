package block

// A List owns handles that end together. The zero List is empty. It is not safe
// for concurrent use, and of two copies only one may be used.
type List struct {
	head *slot
	// Weight is about how many bytes the list keeps in use. Its owner adds any other memory that stays
	// alive for as long as the list's own.
	Weight int
}

// Add takes h over, which makes it stale. The method may be nil.
func (l *List) Add(h Handle, method *Method) {
	s := h.consume("Hold")
	if s == nil {
		return
	}
	pinned := s.block.size
	if s.block.wrapped {
		pinned = len(s.data) // the rest is the caller's to account for
	}
	s.method, s.next = method, l.head
	l.head, l.Weight = s, l.Weight+max(pinned, MinPiece)
}

// Grow counts n more bytes for the resource that the list's one handle stands for.
func (l *List) Grow(n int) {
	b := l.head.block
	b.size += n
	b.heap.borrowed.Add(n)
	b.open.Store(true)
}

// Empty reports whether the list has no handles.
func (l *List) Empty() bool { return l.head == nil }

// Slices yields the bytes of each handle.
func (l *List) Slices(yield func([]byte) bool) {
	for s := l.head; s != nil && yield(s.data); {
		s = s.next
	}
}

// LendTo counts the list's blocks, which are new, as lent to a call of method, which may be nil.
// It returns their size.
func (l *List) LendTo(method *Method) (size int) {
	for s := l.head; s != nil; s = s.next {
		s.method, s.block.borrower = method, method
		s.block.open.Store(true)
		size += s.block.size
	}
	return size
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
	other.Weight += l.Weight
	l.drain(func(s *slot) { s.next, other.head = other.head, s })
}

// Release empties the list by releasing its handles. CallEnded means that that is at the end of a
// served call, when none of the handler's variables exist any more.
func (l *List) Release(callEnded bool) { l.drain(func(s *slot) { s.release(callEnded) }) }

// Abandon empties the list, and leaves its bytes to the collector. It is no use for wrapped memory.
func (l *List) Abandon() { l.AbandonFor(WithItsCall) }

// AbandonFor is Abandon for the given cause.
func (l *List) AbandonFor(cause Cause) {
	l.drain(func(s *slot) {
		s.block.abandon(cause)
		s.release(false)
	})
}

func (l *List) drain(take func(*slot)) {
	s := l.head
	*l = List{}
	for s != nil {
		next := s.next
		take(s)
		s = next
	}
}
