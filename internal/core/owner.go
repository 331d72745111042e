package core

import (
	"context"

	"github.com/rebuf/rebuf/internal/scope"
)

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
