package rebuf

import (
	"fmt"
	"log/slog"
	"regexp"

	"github.com/rebuf/rebuf/internal/bufpool"
	"github.com/rebuf/rebuf/internal/core"
	"github.com/rebuf/rebuf/internal/linked"
	"github.com/rebuf/rebuf/internal/reclaim"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/pool"
)

// An Option configures a Recycler. A function that makes one panics, naming the
// cause, if its arguments are invalid.
type Option func(*config)

type config = core.Settings

// WithPool makes the Recycler draw on p, which may be shared. By default it has
// a pool of its own, from pool.New.
func WithPool(p *pool.Pool) Option {
	if p == nil {
		panic("rebuf: WithPool of a nil pool")
	}
	return func(c *config) { c.Pool = (*bufpool.Pool)(p) }
}

// WithForcedCodec forces rebuf's codec and pool on the servers and connections that get this
// Recycler's options, for programs that want no global state. That replaces any codec or pool that
// an earlier option has named, and such a server reads every content subtype as protobuf.
//
// If the Recycler is installed, nothing is forced, and [Recycler.Install] replaces a registered
// "proto" codec of the application's instead.
func WithForcedCodec() Option {
	return func(c *config) { c.ForcedCodec = true }
}

// WithoutCodec keeps ServerOptions and DialOptions from ever forcing a codec or a pool, even if the
// Recycler has scopes and is not installed. Messages borrow only where rebuf's codec decodes them.
func WithoutCodec() Option {
	return func(c *config) { c.WithoutCodec = true }
}

// WithBulkAllocation allocates the small parts of a received message together, and lets the
// collector hand its large payloads back, as [WithReclaim] does. Nothing ever expires. The one rule
// is to set no finalizer on a part of a received message, which would be a fatal error.
//
// A part that is kept pins its neighbours. A guard bounds that: while a type's parts are being kept,
// its messages get an allocation for each object. See [GuardStats].
func WithBulkAllocation() Option {
	return func(c *config) { c.BulkAllocation = true }
}

// WithBulkTransport adds to ServerOptions and DialOptions read and write buffers
// of 256 KiB in place of gRPC's 32 KiB, so that large messages take fewer system
// calls. An idle plain TCP connection holds neither. With TLS or a wrapped
// net.Conn, each end keeps its read buffer.
func WithBulkTransport() Option {
	return func(c *config) { c.BulkTransport = true }
}

// WithScopes gives the calls of the named methods a [Scope]: always on a server,
// and on a client when the context has one. Names have the form
// "/package.Service/Method", as the generated FullMethodName constants do.
// Set no finalizer on a payload that they borrow. Repeated options add up. New logs,
// through slog, a name that is close to that of a linked method, but matches none.
func WithScopes(methods ...string) Option {
	for _, name := range methods {
		if !methodName.MatchString(name) {
			panic(fmt.Sprintf("rebuf: malformed method name %q: want the form /package.Service/Method", name))
		}
	}
	return func(c *config) { c.Scoped = append(c.Scoped, methods...) }
}

// WithMessageScopes is [WithScopes], and also lends the rest of each message that the named
// methods receive: its sub-messages, lists and small bytes fields. They expire when a payload
// would, and a response may hold them. That pays for messages of many small fields.
//
// Strings are yours to keep. Everything else is borrowed; proto.Clone or [Scope.Keep] keeps
// it. Do not set a finalizer on any part of such a message.
func WithMessageScopes(methods ...string) Option {
	withScopes := WithScopes(methods...)
	return func(c *config) {
		withScopes(c)
		c.WholeMessages = append(c.WholeMessages, methods...)
	}
}

var methodName = regexp.MustCompile(`^/[^/\s*]+/[^/\s*]+$`)

func warnOfMisspellings(scoped map[string]*scope.Method) {
	for name := range scoped {
		if meant := linked.Correction(name); meant != "" {
			slog.Warn("rebuf: a scoped name matches no linked method", "name", name, "did_you_mean", meant)
		}
	}
}

// WithPayloadThreshold sets the size from which a bytes field is a payload, to be
// borrowed in a scope, and sent by reference if frozen. It must be positive.
//
// By default payloads are borrowed from 1 KiB, and sent by reference from 16 KiB, below
// which a copy is quicker. At 1,024 bytes or less they are always sent as a copy.
func WithPayloadThreshold(bytes int) Option {
	if bytes <= 0 {
		panic(fmt.Sprintf("rebuf: payload threshold %d is not positive", bytes))
	}
	return func(c *config) { c.Threshold = bytes }
}

// WithSurvey counts the traffic of every method, served or called, and what scoping it
// would save, in [Stats.Traffic]. Package rebufdebug ranks the result. A survey lends
// nothing, so any code is safe. It pauses while the kill switch has everything off.
//
// With [WithSampling] too, it makes a dry run. One in so many of the messages that unscoped
// methods receive is watched as if it were borrowed, in memory that is never reused. That
// finds a method that keeps its messages, but not a brief late read, which takes package
// rebuftest. It watches up to 32 payloads and 32 other parts of each sample, from a second after a
// unary call, or from a stream's next Recv. It needs rebuf's codec, and does not run under rebuftest
// or grpc.EnableTracing.
//
// No name comes from a peer. A method is counted under its name only if it is registered, scoped,
// called through generated code, or has its descriptor linked in. Each attempt of a call counts.
func WithSurvey() Option {
	return func(c *config) { c.Survey = true }
}

// WithReclaim lets the collector hand back received payloads for reuse, as it does the memory of
// [Recycler.Make], and sets how many bytes those may come to. Peak memory rises by about as much.
// The budget is 0, for off, or at least 16 KiB. A payload may then carry a finalizer of rebuf's, so
// do not set another on it, which would be a fatal error.
//
// Without this option, the budget follows the heap: a fifth of the collector's goal, up to 256 MiB,
// which the process's Recyclers share. It shrinks as the heap nears GOMEMLIMIT.
func WithReclaim(budgetBytes int) Option {
	if _, err := reclaim.NewBytes(budgetBytes, 0, false); err != nil {
		panic("rebuf: WithReclaim: " + err.Error())
	}
	return func(c *config) { c.ReclaimBudget = &budgetBytes }
}
