package rebuf

import (
	"runtime"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/codec"
)

// A scopedStream applies a scope to the messages of a stream, on either side.
type scopedStream struct {
	engine *codec.Engine
	scope  *Scope
	method *method // nil if the call is not scoped
	// lends is false where just one message can arrive: it would be the last,
	// which is never recycled. Only the receiving goroutine uses it.
	lends bool
	// otherCodec means that the call names a codec of its own.
	otherCodec bool

	latest block.List // the last message's loan; the receiving goroutine's
}

type receiver interface{ RecvMsg(m any) error }

func (s *scopedStream) receive(from receiver, m any) error {
	if !s.lends {
		return from.RecvMsg(m)
	}
	loan, err := s.borrow(m, func() error { return from.RecvMsg(m) })
	if err != nil {
		return err
	}
	if loan.Empty() && s.latest.Empty() {
		return nil
	}
	s.scope.mu.Lock()
	defer s.scope.mu.Unlock()
	if s.scope.heedStandIn(); s.scope.ended || s.scope.kept {
		s.latest.Abandon()
		loan.Abandon()
		s.lends = false
	}
	s.latest.Release()
	s.latest = loan
	return nil
}

// borrow returns the memory that is lent to m during receive, which the caller
// then owns. It returns none with an error.
func (s *scopedStream) borrow(m any, receive func() error) (loan block.List, err error) {
	if s.method.Off.Load() {
		return loan, receive()
	}
	receipt, expected := s.engine.Expect(m)
	if !expected {
		return loan, receive()
	}
	defer func() { // on a panic too, or the next message at m's address would borrow
		if loan = receipt.Collect(); err != nil {
			loan.Abandon()
		}
		runtime.KeepAlive(m)
		loan.LiftedFor(&s.method.Method)
	}()
	return loan, receive()
}

// sending comes before m is sent. It abandons the scopes if m goes to a codec other
// than ours, which might pass borrowed bytes on with neither a copy nor a reference.
func (s *scopedStream) sending(m any) {
	switch _, copied := m.(*grpc.PreparedMsg); {
	case copied:
	case s.otherCodec || !s.engine.Native(m):
		s.scope.abandonWithParents(otherCodec)
	case s.method != nil:
		s.engine.Sending(m, &s.method.Method)
	}
}
