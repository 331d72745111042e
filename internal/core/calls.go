package core

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/scope"
)

// otherTransports are those beside grpc-go that the program links.
var otherTransports []scope.Transport

// AddTransport has Served ask t too. It is only safe during init.
func AddTransport(t scope.Transport) { otherTransports = append(otherTransports, t) }

// Served is the scope.Transport that covers all of them. Where one transport's call is
// tunnelled through another's, it cannot tell the inner, and returns no name.
func Served(ctx context.Context) (method string, served bool) {
	method, served = grpc.Method(ctx)
	for _, transport := range otherTransports {
		other, found := transport(ctx)
		if found && served {
			return "", true
		}
		if found {
			method, served = other, true
		}
	}
	return method, served
}

// Enter starts run, and reports false if the handler gets no scope. Otherwise RunHandler must follow.
func (r *Recycler) Enter(ctx context.Context, run *scope.Run, m *scope.Method) bool {
	m.Sides.Note(true)
	call := scope.CallOf(ctx)
	if call == nil { // recycling was off, or an interceptor has dropped the context's values
		return m.Admit(nil)
	}
	return call.Enter(ctx, run, m, r)
}

// RunHandler runs handle, and ends run however that ends. It reports whether memory
// waits for the response.
func RunHandler(run *scope.Run, handle func() error) (waits bool, err error) {
	outcome := scope.Failed // if the handler panics
	defer func() { waits = run.Return(outcome) }()
	err = handle()
	outcome = scope.Judge(run.Context(), err)
	return false, err
}

// Admit counts a client's call of the named method, made with ctx, which carries s or nil. It
// returns a nil Method unless the call may borrow.
func (r *Recycler) Admit(ctx context.Context, s *scope.Scope, name string) (*scope.Method, scope.Lender) {
	m := r.methods[name]
	if m == nil {
		return nil, scope.Lender{}
	}
	m.Sides.Note(false)
	lender, found := s.LenderFor(ctx, Served)
	if !found {
		m.WithoutScope.Add(1)
	}
	if !found || !m.Admit(r.UserHeap()) {
		return nil, scope.Lender{}
	}
	return m, lender
}

// An OwnedContext leads a handler to its server's Recycler, where no Scope does.
type OwnedContext struct {
	context.Context
	Owner *Recycler
}

// Value implements context.Context.
func (c *OwnedContext) Value(key any) any {
	if key == (scope.OwnerKey{}) {
		return c.Owner
	}
	return c.Context.Value(key)
}

// OwnerOf returns the Recycler that ctx leads to, or nil.
func OwnerOf(ctx context.Context) *Recycler {
	r, _ := ctx.Value(scope.OwnerKey{}).(*Recycler)
	return r
}

// Owns reports whether ctx leads to r already, as a Call's does. Without scopes that is too rare
// to be worth the search.
func (r *Recycler) Owns(ctx context.Context) bool { return len(r.methods) > 0 && OwnerOf(ctx) == r }

// Own returns a context that leads to r.
func (r *Recycler) Own(ctx context.Context) context.Context {
	if r.Owns(ctx) {
		return ctx
	}
	return &OwnedContext{ctx, r}
}
