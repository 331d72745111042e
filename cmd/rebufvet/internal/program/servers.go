package program

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// A Server is what runs around a grpc.Server's handlers.
type Server struct {
	// Unary and Stream are its interceptors, the outermost first.
	Unary, Stream []Interceptor
	// Stats are its stats handlers.
	Stats []ssa.Value
	// Certain means that it always has just these. Otherwise any of them may be missing.
	Certain bool
	// Guessed means that its options could not be followed, so it is given all of the program's.
	Guessed bool
	// Open means that code outside the program makes it, or may give it more options.
	Open bool
	// HasRebuf means that its options include a Recycler's.
	HasRebuf bool

	// unordered means that it is not known where a Recycler's options come among the others.
	unordered bool
}

// An Interceptor is a function value that a server is given.
type Interceptor struct {
	Value ssa.Value
	// Inside means that it runs inside rebuf's, as part of the handler.
	Inside bool
	// EitherSide means that its option may come before or after rebuf's, so Inside may be wrong.
	EitherSide bool
}

const rebufServerOptions = "(*" + RebufPath + ".Recycler).ServerOptions"

var hookOptions = []string{
	GRPCPath + ".UnaryInterceptor", GRPCPath + ".ChainUnaryInterceptor",
	GRPCPath + ".StreamInterceptor", GRPCPath + ".ChainStreamInterceptor", GRPCPath + ".StatsHandler",
}

func calleeOf(v ssa.Value) string {
	call, ok := v.(*ssa.Call)
	if !ok {
		return ""
	}
	return CalleeName(&call.Call)
}

// serversOf returns the servers that a service registrar may be.
func (p *Program) serversOf(registrar ssa.Value) []*Server {
	made := p.trace(func(v ssa.Value) bool { return calleeOf(v) == GRPCPath+".NewServer" }, registrar)
	var servers []*Server
	for _, call := range made.sources {
		servers = append(servers, p.newServer(call.(*ssa.Call).Call.Args[0]))
	}
	if made.open {
		servers = append(servers, &Server{Open: true})
	}
	if made.lost || len(servers) == 0 {
		return []*Server{p.guessServer(made.open)}
	}
	return servers
}

func (p *Program) guessServer(open bool) *Server {
	server := &Server{Guessed: true, Open: open}
	for _, call := range p.callsNamed(GRPCPath, hookOptions...) {
		if option, ok := call.(*ssa.Call); ok && !p.rebuf[PackageOf(call.Parent())] {
			p.addOption(server, option)
		}
	}
	return server
}

func (p *Program) newServer(options ssa.Value) *Server {
	given := p.trace(func(v ssa.Value) bool {
		callee := calleeOf(v)
		return callee == rebufServerOptions || strings.HasPrefix(callee, GRPCPath+".") || is[*ssa.MakeInterface](v)
	}, options)
	if given.lost || slices.ContainsFunc(given.sources, wrapsOption) {
		return p.guessServer(given.open)
	}
	server := &Server{Certain: !given.choices, Open: given.open}
	first := slices.IndexFunc(given.sources, func(v ssa.Value) bool { return calleeOf(v) == rebufServerOptions })
	server.unordered = given.choices && first >= 0 && !p.endsWith(options, given.sources[first])
	for _, source := range given.sources {
		if option, ok := source.(*ssa.Call); ok {
			p.addOption(server, option)
		}
	}
	return server
}

// endsWith reports whether list is the result of append(other, last...), and no code can move its elements afterwards.
func (p *Program) endsWith(list, last ssa.Value) bool {
	call, ok := list.(*ssa.Call)
	return ok && call.Call.Value.String() == "builtin append" && call.Call.Args[1] == last &&
		len(p.elements.at(elementOf(list.Type()))) == 0
}

// wrapsOption reports whether v is an option of a type that embeds another, which may be any option.
func wrapsOption(v ssa.Value) bool {
	boxed, ok := v.(*ssa.MakeInterface)
	if !ok {
		return false
	}
	fields, ok := Deref(boxed.X.Type()).Underlying().(*types.Struct)
	return ok && slices.ContainsFunc(slices.Collect(fields.Fields()), func(field *types.Var) bool {
		return field.Embedded() && IsNamed(field.Type(), GRPCPath, "ServerOption")
	})
}

func (p *Program) addOption(server *Server, option *ssa.Call) {
	chained := Interceptor{Inside: server.HasRebuf, EitherSide: server.unordered}
	switch strings.TrimPrefix(calleeOf(option), GRPCPath+".") {
	case rebufServerOptions:
		server.HasRebuf = true
	case "UnaryInterceptor":
		server.Unary = slices.Concat(p.outermost(server, option.Call.Args[0]), server.Unary)
	case "StreamInterceptor":
		server.Stream = slices.Concat(p.outermost(server, option.Call.Args[0]), server.Stream)
	case "ChainUnaryInterceptor":
		server.Unary = append(server.Unary, p.chain(server, option.Call.Args[0], chained)...)
	case "ChainStreamInterceptor":
		server.Stream = append(server.Stream, p.chain(server, option.Call.Args[0], chained)...)
	case "StatsHandler":
		server.Stats = append(server.Stats, option.Call.Args[0])
	}
}

// outermost returns what grpc.UnaryInterceptor or grpc.StreamInterceptor is given: the links of a chain, or else one interceptor.
func (p *Program) outermost(server *Server, interceptor ssa.Value) []Interceptor {
	found := p.trace(isInterceptorSource, interceptor)
	switch {
	case found.lost || found.open:
	case slices.ContainsFunc(found.sources, isChain):
		return p.chain(server, interceptor, Interceptor{})
	case len(found.sources) == 1:
		interceptor = found.sources[0]
	}
	return []Interceptor{{Value: interceptor}}
}

// isInterceptorSource reports whether v is a function, or a call that makes one.
func isInterceptorSource(v ssa.Value) bool {
	return isFunction(v) || isChain(v) || Constructed(v) != nil
}

// chain returns the interceptors that a list or a single value may hold, with each chain among them replaced by its links.
// Each is on the same side of rebuf's as like.
func (p *Program) chain(server *Server, list ssa.Value, like Interceptor) []Interceptor {
	var chain []Interceptor
	for _, v := range p.links(server, list, nil) {
		like.Value = v
		chain = append(chain, like)
	}
	return chain
}

// links is chain, within the chains that are being taken apart.
func (p *Program) links(server *Server, list ssa.Value, within []ssa.Value) []ssa.Value {
	found := p.trace(isInterceptorSource, list)
	server.Certain = server.Certain && !found.choices && !found.lost
	server.Open = server.Open || found.open
	if found.lost {
		server.Guessed = true
		return p.guessInterceptors(elementOf(list.Type()))
	}
	var values []ssa.Value
	for _, source := range found.sources {
		switch {
		case !isChain(source):
			values = append(values, source)
		case !slices.Contains(within, source):
			call := source.(*ssa.Call)
			links := p.links(server, call.Call.Args[0], append(slices.Clip(within), source))
			values = append(values, links...)
			if !slices.Contains(orderedChains, calleeOf(call)) && len(links) > 1 {
				// Its order is not worked out. There and back again has each link both outside and inside each other one.
				server.Certain = false
				slices.Reverse(links)
				values = append(values, links[1:]...)
			}
		}
	}
	return values
}

func (p *Program) guessInterceptors(t types.Type) []ssa.Value {
	var values []ssa.Value
	for _, fn := range p.Guess(t).Functions {
		if !p.rebuf[PackageOf(fn)] && PackageOf(fn).Path() != GRPCPath && !isInChain(fn) {
			values = append(values, fn)
		}
	}
	return values
}
