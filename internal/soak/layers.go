package main

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
)

// Each server and connection has a random stack of interceptors, called layers here,
// with rebuf's options once or twice among them. The plan says what each layer does
// to a call. All of it is within the written rules.

// mostLayers is how many layers a stack may have.
const mostLayers = 4

// A behaviour is what one layer does to one call.
type behaviour int

const (
	passing behaviour = iota
	detaching
	timingOut
	fanningOut
	replacingRequests
	replacingResponses
	nesting
	keeping
	abandoning
	repeating
)

var behaviours = [...]choice{
	passing: {"passing", 30}, detaching: {"detaching", 4}, timingOut: {"timing out", 4}, fanningOut: {"fanning out", 2},
	replacingRequests: {"replacing requests", 3}, replacingResponses: {"replacing responses", 1},
	nesting: {"nesting a scope", 4}, keeping: {"keeping", 3}, abandoning: {"abandoning", 1}, repeating: {"repeating", 1},
}

// numberKey is the metadata that tells a layer the call's number.
const numberKey = "soak-call"

// A layer is one position in a stack.
type layer struct {
	*site
	position int
}

// stack returns the options of a random number of layers, with ours among them.
func stack[Option any](s *site, ours []Option, optionsOf func(layer) []Option) []Option {
	random := rand.New(rand.NewPCG(^s.seed, uint64(s.tally.stacks.Add(1))))
	var groups [][]Option
	for position := range 1 + random.IntN(mostLayers) {
		groups = append(groups, optionsOf(layer{s, position}))
	}
	copies := 1 + random.IntN(2)
	s.tally.doubled.Add(int64(copies - 1))
	for range copies {
		groups = slices.Insert(groups, random.IntN(len(groups)+1), ours)
	}
	return slices.Concat(groups...)
}

func (l layer) serverOptions() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(l.serveUnary), grpc.ChainStreamInterceptor(l.serveStream)}
}

func (l layer) dialOptions() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(l.callUnary)}
}

// begin returns a served call's endpoint for this layer, and what the layer is to do.
func (l layer) begin(ctx context.Context) (*endpoint, behaviour) {
	number, _ := strconv.ParseInt(metadata.ValueFromIncomingContext(ctx, numberKey)[0], 10, 64) // the client wrote it
	p := l.planner.plan(number)
	b := p.layers[l.position]
	l.tally.behaviours[b].Add(1)
	return &endpoint{site: l.site, plan: p, scope: rebuf.ScopeFrom(ctx), side: "layer " + behaviours[b].name}, b
}

func shallowCopy(message any) *testpb.Blob {
	blob := message.(*testpb.Blob)
	return &testpb.Blob{Id: blob.GetId(), Data: blob.GetData(), Parts: blob.GetParts()}
}

func (l layer) serveUnary(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	e, b := l.begin(ctx)
	request, want := req.(*testpb.Blob).GetData(), e.plan.requests[0].content
	switch b {
	case detaching:
		ctx = context.WithoutCancel(ctx)
	case timingOut:
		next = e.withTimeout(next)
	case replacingRequests:
		req = shallowCopy(req)
	case nesting:
		var scope *rebuf.Scope
		ctx, scope = l.recycler.NewScope(ctx)
		defer scope.Close()
	case keeping:
		e.store(keepsake{plan: e.plan, data: request, want: want, message: req.(*testpb.Blob), loan: e.scope.Keep(req)})
	case repeating:
		// A layer further in may have given up on a run that has yet to start. The second
		// run is then a hedge, and its error will do.
		if _, err := next(ctx, req); err != nil {
			e.scope.Abandon()
		}
	default:
	}
	resp, err := next(ctx, req)
	if b == abandoning {
		e.scope.Abandon()
		e.keep(request, want)
	}
	if err == nil && b == fanningOut {
		e.fanOut(resp.(*testpb.Blob))
	}
	if err == nil && b == replacingResponses {
		resp = shallowCopy(resp)
	}

	e.verify("a request, as its interceptor returns", request, want)
	e.verifyParts("a request, as its interceptor returns", req.(*testpb.Blob).GetParts())
	if err == nil {
		e.verifyParts("a response, as its interceptor returns", resp.(*testpb.Blob).GetParts())
		e.verify("a response, as its interceptor returns", resp.(*testpb.Blob).GetData(), e.plan.responses[0].content)
	}
	runtime.KeepAlive(ctx) // which keeps a failed call's Wraps
	return resp, err
}

// withTimeout returns a handler that gives up on next when time is out, and lets it run on.
func (e *endpoint) withTimeout(next grpc.UnaryHandler) grpc.UnaryHandler {
	limit := time.Hour
	if e.plan.fault == impatientLayer {
		limit = e.plan.delay / 10
	}
	return func(ctx context.Context, req any) (any, error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		var resp any
		done := make(chan error, 1)
		e.runaways.Go(func() {
			var err error
			resp, err = next(ctx, req)
			done <- err
		})
		select {
		case err := <-done:
			return resp, err
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
}

func (l layer) serveStream(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	wrapper := &layerStream{ServerStream: stream, ctx: stream.Context()}
	e, b := l.begin(wrapper.ctx)
	wrapper.behaviour = b
	switch b {
	case detaching:
		wrapper.ctx = context.WithoutCancel(wrapper.ctx)
	case timingOut:
		ctx, cancel := context.WithTimeout(wrapper.ctx, time.Hour)
		defer cancel()
		wrapper.ctx = ctx
	case nesting:
		ctx, scope := l.recycler.NewScope(wrapper.ctx)
		defer scope.Close()
		wrapper.ctx = ctx
	case abandoning:
		e.scope.Abandon()
		wrapper.keeper = e
	default:
	}
	return next(srv, wrapper)
}

type layerStream struct {
	grpc.ServerStream
	ctx       context.Context
	behaviour behaviour
	keeper    *endpoint // keeps each received payload, unless it is nil
}

func (s *layerStream) Context() context.Context { return s.ctx }

func (s *layerStream) SendMsg(m any) error {
	if s.behaviour == replacingResponses {
		m = shallowCopy(m)
	}
	return s.ServerStream.SendMsg(m)
}

func (s *layerStream) RecvMsg(m any) error {
	target := m.(*testpb.Blob)
	if s.behaviour == replacingRequests {
		return receiveElsewhere(target, s.ServerStream.RecvMsg)
	}
	err := s.ServerStream.RecvMsg(m)
	if e := s.keeper; e != nil && err == nil {
		e.keep(target.GetData(), e.plan.requests[e.received].content)
		e.received++
	}
	return err
}

// receiveElsewhere makes target a shallow copy of what recv receives.
func receiveElsewhere(target *testpb.Blob, recv func(any) error) error {
	received := new(testpb.Blob)
	err := recv(received)
	target.Id, target.Data, target.Parts = received.GetId(), received.GetData(), received.GetParts()
	return err
}

func (l layer) callUnary(
	ctx context.Context, method string, req, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	switch l.planner.plan(req.(*testpb.Blob).GetId()).layers[l.position] {
	case replacingRequests:
		req = shallowCopy(req)
	case replacingResponses, nesting:
		return receiveElsewhere(reply.(*testpb.Blob), func(m any) error { return invoke(ctx, method, req, m, conn, opts...) })
	default:
	}
	return invoke(ctx, method, req, reply, conn, opts...)
}
