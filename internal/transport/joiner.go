package transport

import (
	"net"
	"sync"
)

// Facts about TLS records, in every version and cipher suite of crypto/tls.
const (
	applicationData = 23       // the first byte of a record that carries data
	maxPlaintext    = 16 << 10 // the most data that a record carries
	minOverhead     = 5 + 16   // a header, and the shortest authentication tag
	// shortRecord is longer than an alert or a key update, which TLS 1.3 disguises as data, and
	// shorter than any record of a Write but the last.
	shortRecord = 512
)

// joinedSize has room for gRPC's write buffer, with the overhead of its records.
const joinedSize = writeBufferSize + 4<<10

var joinBuffers = sync.Pool{New: func() any { return new([joinedSize]byte) }}

// A joiner lies under TLS, and sends the records of one Write in one system call.
//
// It counts the records' data, and sends them when TLS hands it the last. TLS is then still
// inside its Write, so it sees the network's error itself, and its Close interrupts a stalled
// write at once. Records that TLS writes from Read or Close are never held back.
type joiner struct {
	net.Conn

	mu       sync.Mutex        // guards the rest, and keeps the records in order
	expected int               // the data of the current Write that is still to come, at least
	buf      *[joinedSize]byte // nil unless records are held
	held     int               // the bytes of buf that are in use
}

// NetConn returns the connection that the listener or the dialer made.
func (j *joiner) NetConn() net.Conn { return j.Conn }

// begin announces a Write of n bytes to TLS.
func (j *joiner) begin(n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.expected = n
}

// end follows that Write. Records are still held only if TLS stopped short, or framed them in a
// way that the constants above do not foresee.
func (j *joiner) end() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.expected = 0
	return j.flush()
}

func (j *joiner) Write(record []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// This can only overestimate a record's data, so the last record is never taken for an earlier one.
	j.expected = max(0, j.expected-min(max(0, len(record)-minOverhead), maxPlaintext))
	moreFollow := j.expected > 0 && len(record) > shortRecord && record[0] == applicationData

	if j.held+len(record) > joinedSize {
		if err := j.flush(); err != nil {
			return 0, err
		}
	}
	if j.held == 0 && (!moreFollow || len(record) > joinedSize) {
		return j.Conn.Write(record)
	}
	if j.buf == nil {
		j.buf = joinBuffers.Get().(*[joinedSize]byte)
	}
	j.held += copy(j.buf[j.held:], record)
	if moreFollow {
		return len(record), nil
	}
	if err := j.flush(); err != nil {
		return 0, err
	}
	return len(record), nil
}

// flush sends the records that are held, and gives up their buffer.
func (j *joiner) flush() error {
	if j.buf == nil {
		return nil
	}
	_, err := j.Conn.Write(j.buf[:j.held])
	joinBuffers.Put(j.buf)
	j.buf, j.held = nil, 0
	return err
}
