package program

import (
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
}

// An Interceptor is a function value that a server is given.
type Interceptor struct {
	Value ssa.Value
	// Inside means that it runs inside rebuf's, as part of the handler.
	Inside bool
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
	if given.lost {
		return p.guessServer(given.open)
	}
	server := &Server{Certain: !given.choices, Open: given.open}
	for _, source := range given.sources {
		if option, ok := source.(*ssa.Call); ok {
			p.addOption(server, option)
		}
	}
	return server
}

func (p *Program) addOption(server *Server, option *ssa.Call) {
	switch strings.TrimPrefix(calleeOf(option), GRPCPath+".") {
	case rebufServerOptions:
		server.HasRebuf = true
	case "UnaryInterceptor":
		server.Unary = slices.Insert(server.Unary, 0, Interceptor{Value: option.Call.Args[0]})
	case "StreamInterceptor":
		server.Stream = slices.Insert(server.Stream, 0, Interceptor{Value: option.Call.Args[0]})
	case "ChainUnaryInterceptor":
		server.Unary = append(server.Unary, p.chain(server, option.Call.Args[0])...)
	case "ChainStreamInterceptor":
		server.Stream = append(server.Stream, p.chain(server, option.Call.Args[0])...)
	case "StatsHandler":
		server.Stats = append(server.Stats, option.Call.Args[0])
	}
}

// chain returns the interceptors in a list.
func (p *Program) chain(server *Server, list ssa.Value) []Interceptor {
	found := p.trace(isFunction, list)
	server.Certain = server.Certain && !found.choices && !found.lost
	server.Open = server.Open || found.open
	values := found.sources
	if found.lost {
		server.Guessed = true
		values = nil
		for _, fn := range p.Guess(elementOf(list.Type())).Functions {
			if !p.rebuf[PackageOf(fn)] && PackageOf(fn).Path() != GRPCPath {
				values = append(values, fn)
			}
		}
	}
	var chain []Interceptor
	for _, v := range values {
		chain = append(chain, Interceptor{Value: v, Inside: server.HasRebuf})
	}
	return chain
}
