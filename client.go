package rebuf

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/codec"
)

// A client holds the interceptors of DialOptions.
type client struct {
	*Recycler
	forceCodec grpc.CallOption
}

func newClient(r *Recycler) *client {
	return &client{r, grpc.ForceCodecV2(r.engine.Codec(codec.Client))}
}

// chooseCodec adds our codec to a call that names no other. As a default call
// option it would override a content subtype, and contradict the header. Another
// codec is kept, behind a guard.
func (c *client) chooseCodec(opts []grpc.CallOption) (_ []grpc.CallOption, other bool) {
	subtype := ""
	var named encoding.CodecV2
	for _, opt := range opts {
		switch opt := opt.(type) {
		case grpc.ContentSubtypeCallOption:
			subtype = opt.ContentSubtype
		case grpc.ForceCodecV2CallOption:
			named = opt.CodecV2
		case grpc.ForceCodecCallOption:
			named = codec.Bridge(opt.Codec, opt.Codec.Name())
		case grpc.CustomCodecCallOption:
			named = codec.Bridge(opt.Codec, "")
		}
	}
	if named == nil && subtype != "" && subtype != codec.Name {
		if named = codec.RegisteredAs(subtype); named == nil {
			return opts, true // for gRPC to refuse
		}
	}
	force := c.forceCodec
	switch {
	case named != nil:
		force = grpc.ForceCodecV2(c.engine.Guard(named))
	case c.withoutCodec:
		return opts, false
	}
	// Each call has its own slice, as a later interceptor may edit it in place.
	return append(append(make([]grpc.CallOption, 0, len(opts)+1), opts...), force), named != nil
}

func (c *client) interceptUnary(ctx context.Context, name string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	opts, other := c.chooseCodec(opts)
	scope := carriedScope(ctx)
	if scope == nil {
		return invoke(ctx, name, req, reply, conn, opts...)
	}
	m := c.beginCall(name)
	call := scopedStream{engine: c.engine, scope: scope, method: m, otherCodec: other}
	call.sending(req)
	if m == nil {
		return invoke(ctx, name, req, reply, conn, opts...)
	}
	var loan block.List
	var err error
	inUnscopedHandler := scope.nesting == inUnscopedCall || scope.predates(ctx)
	if !inUnscopedHandler && scope.lendsTo(ctx) {
		loan, err = call.borrow(reply, func() error { return invoke(ctx, name, req, reply, conn, opts...) })
	} else {
		err = invoke(ctx, name, req, reply, conn, opts...)
	}
	switch {
	case err != nil:
		m.outcomes[failed].Add(1)
	case inUnscopedHandler:
		m.outcomes[unscopedHandler].Add(1)
	default:
		scope.join(m)
		scope.adopt(&loan)
	}
	return err
}

func (c *client) interceptStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, name string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	opts, other := c.chooseCodec(opts)
	stream, err := open(ctx, desc, conn, name, opts...)
	scope := carriedScope(ctx)
	if err != nil || scope == nil {
		return stream, err
	}
	m := c.beginCall(name)
	if m != nil {
		scope.join(m)
	}
	return &clientStream{stream, scopedStream{engine: c.engine, scope: scope, method: m, lends: m != nil && desc.ServerStreams, otherCodec: other}}, nil
}

type clientStream struct {
	grpc.ClientStream
	scoped scopedStream
}

func (s *clientStream) RecvMsg(m any) error { return s.scoped.receive(s.ClientStream, m) }

func (s *clientStream) SendMsg(m any) error {
	s.scoped.sending(m)
	return s.ClientStream.SendMsg(m)
}
