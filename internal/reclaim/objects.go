package reclaim

// Objects is a pool of values of one type.
type Objects[T any] struct{ bin *bin[T] }

// NewObjects returns a pool that charges cost bytes of its budget for each object.
func NewObjects[T any](budgetBytes, cost int) (*Objects[T], error) {
	l, err := newLedger(budgetBytes, cost, 0)
	if err != nil {
		return nil, err
	}
	return &Objects[T]{newBin[T](l, cost)}, nil
}

// Get returns an object. A reused one is as its last owner left it.
func (p *Objects[T]) Get() (object *T, reused bool) {
	if object := p.bin.reuse(); object != nil {
		return object, true
	}
	if p.bin.ledger.miss(p.bin.size) {
		return p.bin.allocate(), false
	}
	return new(T), false
}

// Stats returns a consistent snapshot.
func (p *Objects[T]) Stats() Stats { return p.bin.ledger.snapshot() }
