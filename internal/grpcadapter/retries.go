package grpcadapter

import (
	"sync"
	"sync/atomic"
	"weak"

	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/address"
	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/parts"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/table"
)

// A client call keeps what it has sent, in case it must retry, until it is committed: the server
// has answered, or what it has sent comes to more than its retry buffer. It does so even if retries
// are off. On a retry it sends the same bytes, but shows stats handlers the message itself again.
//
// Retry middleware keeps the message of a stream of one request, and after any failed Recv it sends
// that on a new stream. It may sit outside rebuf's interceptors, so nothing says when it has finished.

// messageHeader is the prefix that gRPC adds to each message.
const messageHeader = 5

// retries knows who may send a client call's messages again. A nil one is a server's, where nobody does.
type retries struct {
	// shape is that of the requests. Every attempt of a unary call ends before the program goes on.
	// Middleware may open a stream of one message again, and only gRPC retries a stream of many.
	shape scope.Shape
	// compressed means that the size of a message says nothing of the room that it takes.
	compressed bool
	// room is no less than what is left of the retry buffer. It and first belong to the sender.
	room int
	// first is a copy of a compressed stream's first message, which nothing but gRPC has.
	first weak.Pointer[byte]

	committed atomic.Bool
	mu        sync.Mutex // guards held, and is held to set committed
	held      block.Holds
}

// mayRead reports whether something may read the next message after Send has returned.
func (r *retries) mayRead() bool {
	return r != nil && (r.shape == scope.OneMessage || r.shape == scope.ManyMessages && !r.committed.Load())
}

// mayKeep reports whether gRPC may keep the encoding of the next message, which has at least the given size.
func (r *retries) mayKeep(size int) bool {
	return r != nil && !r.committed.Load() && (r.compressed || size <= r.room-messageHeader)
}

// beforeSend returns what to send for v. Only a collection can show that a compressed stream has
// filled its retry buffer, by freeing a message that gRPC kept.
func (r *retries) beforeSend(v any) any {
	if !r.mayRead() || r.shape != scope.ManyMessages || !r.compressed {
		return v
	}
	switch {
	case r.first == weak.Pointer[byte]{} && table.Of(v) != nil:
		v = parts.ShallowCopy(v.(proto.Message))
		r.first = weak.Make(address.Pointer(v))
	case r.first != weak.Pointer[byte]{} && r.first.Value() == nil:
		r.commit()
	}
	return v
}

// afterSend keeps a message's memory from being recycled while a retry may read it. Middleware has
// the original, and gRPC what was sent, whose encoding had at least the given size.
func (r *retries) afterSend(original, sent any, size int, err error) {
	if !r.mayRead() {
		return
	}
	if r.shape == scope.ManyMessages && err == nil && !r.mayKeep(size) {
		r.commit()
		return
	}
	if err == nil {
		r.room -= messageHeader + size
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.mayRead() {
		return
	}
	if r.shape == scope.OneMessage {
		sent = original
	}
	hold(&r.held, sent, false)
	// A compressed stream, or one with a huge retry buffer, must not hold all that it sends.
	const maxHeld = 4 << 20
	if r.shape == scope.OneMessage || r.held.Size > maxHeld || r.held.Unknown {
		r.held.Abandon()
	}
}

// commit notes that gRPC will not retry.
func (r *retries) commit() {
	if r.committed.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.committed.Store(true)
	if r.shape == scope.ManyMessages {
		r.held.Release()
	}
}

// succeeded notes that the stream has ended with no error, so that middleware will not retry. After
// an error, the Wraps of its request end once the stream has been collected.
func (r *retries) succeeded() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held.Release()
}
