package adapter

import (
	"context"

	"github.com/rebuf/rebuf/internal/scope"
)

// An OwnedContext leads a handler to its server's Recycler, where no Scope does.
type OwnedContext struct {
	context.Context
	Config *Config
}

// Value implements context.Context.
func (c *OwnedContext) Value(key any) any {
	if key == (scope.OwnerKey{}) {
		return c.Config.Heap.Owner
	}
	return c.Context.Value(key)
}

// Owns reports whether ctx leads to c's Recycler already, as a Call's does. Without scopes
// that is too rare to be worth the search.
func (c *Config) Owns(ctx context.Context) bool {
	return len(c.Methods) > 0 && ctx.Value(scope.OwnerKey{}) == c.Heap.Owner
}

// Own returns a context that leads to c's Recycler.
func (c *Config) Own(ctx context.Context) context.Context {
	if c.Owns(ctx) {
		return ctx
	}
	return &OwnedContext{ctx, c}
}
