package rebuf

import (
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/codec"
)

// A scopedStream applies a scope to the messages of a stream, on either side.
type scopedStream struct {
	engine *codec.Engine
	scope  *Scope
	// lends is false where just one message can arrive: it would be the last,
	// which is never recycled.
	lends bool
	// otherCodec means that the call names a codec of its own.
	otherCodec bool

	// latest is the last message's loan, and abandons the scope's count from
	// before it was received. The scope's lock guards both.
	latest   block.List
	abandons uint64
}

type receiver interface{ RecvMsg(m any) error }

func (s *scopedStream) receive(from receiver, m any) error {
	if !s.lends {
		return from.RecvMsg(m)
	}
	s.scope.mu.Lock()
	ended, abandons := s.scope.ended, s.scope.abandons
	s.scope.mu.Unlock()

	var loan block.List
	var err error
	if ended {
		err = from.RecvMsg(m)
	} else {
		loan, err = borrow(s.engine, m, func() error { return from.RecvMsg(m) })
	}
	if err != nil {
		return err
	}

	s.scope.mu.Lock()
	defer s.scope.mu.Unlock()
	if s.scope.ended || s.scope.abandons != s.abandons {
		s.latest.Abandon()
	} else {
		s.latest.Release()
	}
	s.latest, s.abandons = loan, abandons
	return nil
}

// borrow returns the memory that is lent to m during receive, which the caller
// then owns. It returns none with an error.
func borrow(engine *codec.Engine, m any, receive func() error) (loan block.List, err error) {
	if !engine.Expect(m) {
		return loan, receive()
	}
	defer func() { // on a panic too, or the next message at m's address would borrow
		if loan = engine.Collect(m); err != nil {
			loan.Abandon()
		}
	}()
	return loan, receive()
}

// sending abandons the scope before m goes to a codec other than ours, which
// might pass borrowed bytes to gRPC with neither a copy nor a reference.
func (s *scopedStream) sending(m any) {
	if _, copied := m.(*grpc.PreparedMsg); !copied && (s.otherCodec || !s.engine.Native(m)) {
		s.scope.Abandon()
	}
}
