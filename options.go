package rebuf

import (
	"fmt"
	"log/slog"
	"regexp"

	"github.com/rebuf/rebuf/internal/linked"
	"github.com/rebuf/rebuf/internal/scope"
	"github.com/rebuf/rebuf/internal/settings"
	"github.com/rebuf/rebuf/pool"
)

// An Option configures a Recycler. A function that makes one panics, naming the
// cause, if its arguments are invalid.
type Option func(*config)

type config = settings.Settings

// WithPool makes the Recycler draw on p, which may be shared. By default it has
// a pool of its own, from pool.New.
func WithPool(p *pool.Pool) Option {
	if p == nil {
		panic("rebuf: WithPool of a nil pool")
	}
	return func(c *config) { c.Pool = p }
}

// WithoutCodec leaves the codec out of ServerOptions and DialOptions. A server with
// scopes that speaks other content subtypes, such as JSON, needs it, and can get the
// codec for protobuf calls from [Recycler.Install].
func WithoutCodec() Option {
	return func(c *config) { c.WithoutCodec = true }
}

// bulkBufferSize is where larger socket reads and writes stop paying.
const bulkBufferSize = 256 << 10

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
// Repeated options add up. New logs, through slog, a name that is close to that of a
// method linked into the program, but matches none.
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
// decoded straight from the frames, borrowed in a scope, and sent by reference
// if frozen. It must be positive.
//
// By default payloads start at 1 KiB in scopes. Outside them, and for sending by
// reference, they start at 16 KiB, below which a copy is quicker. At 1,024 bytes or
// less they are always sent as a copy.
func WithPayloadThreshold(bytes int) Option {
	if bytes <= 0 {
		panic(fmt.Sprintf("rebuf: payload threshold %d is not positive", bytes))
	}
	return func(c *config) { c.Threshold = bytes }
}

// WithVTProto makes the codec use the methods that vtprotobuf generated for a
// message, where there are any. Payloads are handled as without it.
//
// Those methods do not validate as package proto does. They accept invalid UTF-8
// and any depth of nesting, and reject a known field with the wrong wire type. They
// also drop a float of -0.0. A type that can reach an extension range goes to package
// proto, since they would lose data.
func WithVTProto() Option {
	return func(c *config) { c.VTProto = true }
}

// WithVTProtoAliasing is WithVTProto, and outside scopes also decodes with
// UnmarshalVTUnsafe, where it was generated. A message's strings and bytes then
// point into one copy of its encoding, in memory as from [Recycler.Make].
//
// That has no lifetime rule, but has two prices: any part that is kept pins the
// whole encoding, and appending to a bytes field overwrites the fields after it.
func WithVTProtoAliasing() Option {
	return func(c *config) { c.VTProto, c.VTAliasing = true, true }
}
