package rebuf

import (
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/scope"
)

// NewIn is new(T) in memory that is borrowed from s, and valid for as long as [Scope.Alloc]'s bytes
// are. So a unary handler can build its response from it. A nil or ended Scope gives ordinary memory.
//
// T may be any type. Do not set a finalizer on the result.
func NewIn[T any](s *Scope) *T {
	if values := scope.Make[T](s.inner(), 1); values != nil {
		return &values[0]
	}
	return new(T)
}

// MakeIn is make([]T, n), as [NewIn] is new(T). It panics if n is negative. To fill a list by
// appending, start from MakeIn[T](s, n)[:0]; an append past n moves it to ordinary memory.
func MakeIn[T any](s *Scope, n int) []T {
	var values []T
	if bytes, isBytes := any(&values).(*[]byte); isBytes && n >= message.OwnBlockSize {
		*bytes = s.Alloc(n) // which a response can refer to, in place of a copy
		return values
	}
	if lent := scope.Make[T](s.inner(), n); lent != nil {
		return lent
	}
	return make([]T, n)
}

// CloneIn is proto.Clone, as [NewIn] is new(T). All of the copy is borrowed but its strings, which
// it shares with m. It only reads m. Unlike proto.Clone, a scope always keeps a float of -0.
func CloneIn[M proto.Message](s *Scope, m M) M {
	if copied := s.inner().Clone(m); copied != nil {
		return copied.(M)
	}
	copied, _ := proto.Clone(m).(M) // the copy of a nil interface is nil
	return copied
}
