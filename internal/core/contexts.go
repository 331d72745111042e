package core

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/scope"
)

// OtherTransports are those beside grpc-go that the program links. Only init may add to them.
var OtherTransports []scope.Transport

// Served is the scope.Transport that covers all of them. Where one transport's call is
// tunnelled through another's, it cannot tell the inner, and returns no name.
func Served(ctx context.Context) (method string, served bool) {
	method, served = grpc.Method(ctx)
	for _, transport := range OtherTransports {
		other, found := transport(ctx)
		if found && served {
			return "", true
		}
		if found {
			method, served = other, true
		}
	}
	return method, served || ctx.Value(servedKey{}) != nil
}

// servedKey marks a handler's context from which an interceptor has dropped the transport's values.
type servedKey struct{}

// OwnerOf returns the Recycler that ctx leads to, or nil.
func OwnerOf(ctx context.Context) *Recycler {
	r, _ := ctx.Value(scope.OwnerKey{}).(*Recycler)
	return r
}

// Own returns a context that leads a handler to r, its server's Recycler.
func (r *Recycler) Own(ctx context.Context) context.Context {
	if _, served := Served(ctx); !served && scope.CallOf(ctx) == nil {
		ctx = context.WithValue(ctx, servedKey{}, true)
	}
	// A Call's does already. Without scopes that is too rare to be worth the search.
	if len(r.Methods) > 0 && OwnerOf(ctx) == r {
		return ctx
	}
	return context.WithValue(ctx, scope.OwnerKey{}, r)
}
