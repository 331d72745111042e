package block

import "sync/atomic"

// A Method is a gRPC method whose calls borrow memory.
type Method struct {
	Name string
	// Off means that what its calls have borrowed is abandoned, not recycled.
	Off atomic.Bool

	// These count bytes: of payloads received into borrowed memory, of messages
	// sent by copying, and of payloads sent by reference.
	Lifted, Copied, Shared Counter
	// These count the bytes lent to its calls, by what became of them.
	RecycledBytes, AbandonedBytes Counter
}
