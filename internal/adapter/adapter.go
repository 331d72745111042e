// Package adapter has what the adapters of all transports share: a Recycler's parts, and
// the steps that join its scopes, its codec and its survey. Package intercept is the adapter
// for grpc-go, and module rebufconnect the one for Connect.
package adapter

import (
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/codec"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/survey"
)

// Config is the part of a Recycler that its interceptors use. It is constant.
type Config struct {
	Heap         *block.Heap
	Engine       *codec.Engine
	Methods      map[string]*scope.Method // by full name
	Survey       *survey.Survey           // nil without one
	WithoutCodec bool
}

// ConfigOf returns the Config of a *rebuf.Recycler that is not nil. Package rebuf sets it. It
// cannot name the type, since that package imports this one.
var ConfigOf func(recycler any) *Config

// UserHeap returns the source of the memory that user code sees. That is nil, for
// ordinary memory, while gRPC's tracing keeps messages to show them later.
func (c *Config) UserHeap() *block.Heap {
	if grpc.EnableTracing {
		return nil
	}
	return c.Heap
}
