package autopool

// Stats is a snapshot of a pool. Its counts run from the pool's creation, and
// leave out sizes that it never recycles. Bytes are what the budget is charged:
// whole arrays, or objects with what they are said to point to.
type Stats struct {
	Hits   uint64 // calls served with memory that had come back
	Misses uint64 // calls that allocated

	ReturnedBytes uint64 // memory that the collector has handed back
	ReusedBytes   uint64 // the part of ReturnedBytes that was handed out again

	// ArmedBytes is memory that was handed out and is expected back. IdleBytes is
	// memory that waits for reuse. Their sum never exceeds BudgetBytes, which is the
	// budget in force: under WithHeapShare, it changes with the heap.
	ArmedBytes  int
	IdleBytes   int
	BudgetBytes int
}
