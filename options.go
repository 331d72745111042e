package rebuf

import "github.com/rebuf/rebuf/pool"

// An Option configures a Recycler. A function that makes one panics, naming the
// cause, if its arguments are invalid.
type Option func(*config)

type config struct {
	pool         *pool.Pool
	withoutCodec bool
	scoped       []string
	threshold    int
}

// WithPool makes the Recycler draw on p, which may be shared. By default it has
// a pool of its own, from pool.New.
func WithPool(p *pool.Pool) Option {
	if p == nil {
		panic("rebuf: WithPool of a nil pool")
	}
	return func(c *config) { c.pool = p }
}

// WithoutCodec leaves the codec out of ServerOptions and DialOptions. A server
// that speaks other content subtypes, such as JSON, needs it, and can get the
// codec for protobuf calls from [Recycler.Install].
func WithoutCodec() Option {
	return func(c *config) { c.withoutCodec = true }
}

// WithScopes gives the calls of the named methods a [Scope]: always on a server,
// and on a client when the context has one. Names have the form
// "/package.Service/Method", as the generated FullMethodName constants do.
// Repeated options add up.
func WithScopes(methods ...string) Option {
	for _, name := range methods {
		checkMethodName(name)
	}
	return func(c *config) { c.scoped = append(c.scoped, methods...) }
}
