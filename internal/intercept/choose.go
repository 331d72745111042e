package intercept

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/internal/codec"
)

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
	if codec.IsForced(named) { // the connection has rebuf's options twice
		named = nil
	}
	if named == nil && subtype != "" && subtype != codec.Name {
		named = codec.RegisteredAs(subtype)
		if named == nil {
			return opts, true // for gRPC to refuse
		}
	}
	force := c.forceCodec
	switch {
	case named != nil:
		force = grpc.ForceCodecV2(c.Engine.Guard(named))
	case c.WithoutCodec:
		return opts, false
	}
	// Each call has its own slice, as a later interceptor may edit it in place.
	return append(append(make([]grpc.CallOption, 0, len(opts)+1), opts...), force), named != nil
}
