// Package autopool recycles memory that nobody can release: memory handed to
// gRPC, to a cache, or to any code that keeps it for an unknown time. [Bytes]
// stands in for make and bytes.Join, and [Objects] for new. There is no Put.
//
// # How it works
//
// Only the collector knows when the last pointer to something has gone, so the
// pool asks it. Memory is handed out armed with a finalizer, which puts it back
// in the pool. The finalizer is on the backing array itself, and never on a
// message that points to it. So any pointer into the array, be it a sub-slice,
// an empty tail or a string made over it, delays reuse and cannot be corrupted.
//
// # What it costs and saves
//
// Memory comes back only after a collection, and the collector paces itself as
// though that memory had been freed. So each cycle serves up to the budget from
// recycled memory, and then allocates as much as it would have anyway. If the
// program allocates F bytes between collections (about its live heap, under the
// default GOGC) and the budget is B, then
//
//   - allocated bytes and collections fall by up to B/(B+F), and
//   - peak memory rises by up to B. Leave room for that under GOMEMLIMIT.
//
// That is much the trade that a higher GOGC makes, but with a bound in bytes and
// with no zeroing of what [Bytes.Join] overwrites. [WithHeapShare] keeps B in
// proportion to the heap. Where the last use is known, an explicit pool is better.
//
// The budget covers armed and idle memory; past it the pool allocates as usual.
// Memory still in use after three collections is disarmed and leaves the budget,
// so what the program keeps for good does not end reuse. Idle memory is held
// weakly: it never raises the heap goal, and the next collection frees it. A pool
// has no goroutine or timer, and a dropped one is collected whole. While
// collection is off or some other finalizer blocks, nothing comes back, and the
// pool is make and new.
//
// # Limits
//
// The collector sees only Go pointers. An address held as a uintptr, by C or by
// the kernel (io_uring, MSG_ZEROCOPY) does not stop reuse; keep the slice
// reachable or pinned meanwhile, as for any Go memory.
//
// Never call runtime.SetFinalizer on this memory: an allocation can have only one
// finalizer, and a second is a fatal error. Weak pointers to it are cleared before
// it is reused. A cleanup from runtime.AddCleanup waits until it is really freed,
// which may be many owners later.
//
// Memory is not erased when it comes back. No caller can see its earlier
// contents, but a core dump can.
package autopool
