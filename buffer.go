package rebuf

import "github.com/rebuf/rebuf/internal/block"

// A Buffer is a handle to counted memory, which is recycled when its last handle
// is released and gRPC has finished sending it. Copying a Buffer does not make
// another handle; [Buffer.Ref] does.
//
// The slices that a Buffer returns are valid until it is released. From then on
// its methods panic. Forgetting to release pooled memory only costs speed.
//
// Goroutines may share a handle, but Split and Release must not overlap with its
// other uses. The zero Buffer is empty and needs no release.
type Buffer struct{ handle block.Handle }

// NewBuffer returns n zero bytes, which the caller releases. It panics if n is
// negative.
func (r *Recycler) NewBuffer(n int) Buffer { return Buffer{r.userHeap().Allocate(n, true)} }

// NewDirtyBuffer is NewBuffer without the zeroing, for a caller that overwrites
// every byte. One that it skips may show another call's data.
func (r *Recycler) NewDirtyBuffer(n int) Buffer { return Buffer{r.userHeap().Allocate(n, false)} }

// Wrap returns a frozen Buffer over the caller's memory, such as a mapped file.
// The memory must stay valid and unchanged until done is called, which is once,
// on a goroutine of its own, after the last use. If done is nil, it must never
// change.
//
// The Buffer must be released, or done is never called. When a connection dies
// with the bytes still queued, done is called after a collection. For that it must
// not refer to the Buffer, or to the call's context or stream.
//
// Wrapped bytes are copied wherever gRPC might keep them for a retry, so a sender may
// wait for done before it sends more. The request of a server-streaming call is in use
// until that stream has ended, since retry middleware may send it again.
func (r *Recycler) Wrap(data []byte, done func()) Buffer {
	var heap *block.Heap
	if r != nil {
		heap = r.inner().Heap
	}
	return Buffer{heap.Wrap(data, done)}
}

// Len returns the number of bytes.
func (b Buffer) Len() int { return b.handle.Len() }

// Bytes returns the bytes for writing. It panics if the Buffer is frozen.
func (b Buffer) Bytes() []byte { return b.handle.Bytes() }

// Freeze returns the bytes for reading. It covers the whole of the underlying
// memory, through every handle and for good: nothing may write to it again.
//
// When a message holds the result or a part of it, gRPC takes a reference
// instead of a copy, from 16 KiB by default. (Bytes in more than one Wrap are copied, and
// so is a Wrap in the first message of a server's stream.) Release the Buffer once Send has
// returned. A unary handler returns before its response is sent, and uses
// [Scope.Hold].
//
// The server or the connection needs a Recycler's options. Those keep the bytes for retries,
// and for a codec that does not copy them.
func (b Buffer) Freeze() []byte { return b.handle.Freeze() }

// Ref returns another handle to the same bytes, which the caller releases.
func (b Buffer) Ref() Buffer { return Buffer{b.handle.Ref()} }

// Slice returns another handle, to the bytes [start:end], which the caller releases.
func (b Buffer) Slice(start, end int) Buffer { return Buffer{b.handle.Slice(start, end)} }

// Split shortens b to its first n bytes, and returns another handle to the rest.
// The caller releases both.
func (b Buffer) Split(n int) (rest Buffer) { return Buffer{b.handle.Split(n)} }

// Release gives up the handle. A second Release panics, and harms no other handle.
func (b Buffer) Release() { b.handle.Release() }

// Make is make([]byte, n), and as safe: the bytes are recycled only once the
// collector finds nothing pointing into them. It panics if n is negative.
//
// Do not set a finalizer on the result. Package autopool has the other limits.
func (r *Recycler) Make(n int) []byte {
	block.CheckSize(n)
	if r == nil || r.inner().Heap.Off() {
		return make([]byte, n)
	}
	return r.inner().Made.Make(n)
}
