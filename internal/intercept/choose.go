package intercept

import (
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/internal/codec"
)

// A callChoice is what a call's options say about its encoding.
type callChoice struct {
	subtype     string
	codec       encoding.CodecV2
	retryBuffer int
	// unclear means that an option may say something that rebuf cannot read.
	unclear bool
}

// chooseCodec adds our codec to a call that names no other. As a default call option it
// would override a content subtype, and contradict the header. Another codec is kept,
// behind a guard.
func (c *client) chooseCodec(opts []grpc.CallOption, stream bool) (_ []grpc.CallOption, other bool) {
	choice := callChoice{retryBuffer: codec.DefaultRetryBuffer}
	for _, opt := range opts {
		choice.note(opt)
	}
	if choice.unclear {
		return opts, true
	}
	named := choice.codec
	if codec.IsForced(named) { // the connection has rebuf's options twice
		named = nil
	}
	if named == nil && choice.subtype != "" && choice.subtype != codec.Name {
		named = codec.RegisteredAs(choice.subtype)
		if named == nil {
			return opts, true // for gRPC to refuse
		}
	}
	if named == nil && c.WithoutCodec {
		return opts, false
	}

	force := c.forceCodec
	if named != nil || stream {
		chosen := c.codec
		if named != nil {
			chosen = c.Engine.Guard(named)
		}
		if stream {
			chosen = c.Engine.ForStream(chosen, choice.retryBuffer)
		}
		force = grpc.ForceCodecV2(chosen)
	}
	// Each call has its own slice, as a later interceptor may edit it in place.
	return append(append(make([]grpc.CallOption, 0, len(opts)+1), opts...), force), named != nil
}

func (c *callChoice) note(opt grpc.CallOption) {
	switch opt := opt.(type) {
	case grpc.ContentSubtypeCallOption:
		c.subtype = opt.ContentSubtype
	case grpc.ForceCodecV2CallOption:
		c.codec = opt.CodecV2
	case grpc.ForceCodecCallOption:
		c.codec = codec.Bridge(opt.Codec, opt.Codec.Name())
	case grpc.CustomCodecCallOption:
		c.codec = codec.Bridge(opt.Codec, "")
	case grpc.MaxRetryRPCBufferSizeCallOption:
		c.retryBuffer = opt.MaxRetryRPCBufferSize
	case grpc.StaticMethodCallOption: // generated code gives it to every call
	default:
		c.noteWrapped(reflect.ValueOf(opt))
	}
}

var (
	optionType  = reflect.TypeFor[grpc.CallOption]()
	grpcPackage = optionType.PkgPath()
)

// noteWrapped looks for one of gRPC's options behind v. Only gRPC can implement a
// CallOption, so every other one is a pointer to one of those, or embeds it.
func (c *callChoice) noteWrapped(v reflect.Value) {
	wrapped := false
	for {
		switch {
		case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
			v = v.Elem()
		case v.Kind() != reflect.Struct: // nil, or an embedding that is ambiguous
			c.unclear = true
			return
		case v.Type().PkgPath() != grpcPackage:
			v = embeddedOption(v)
		case !wrapped || !choosesEncoding(v.Type()):
			return
		case v.CanInterface():
			c.note(v.Interface().(grpc.CallOption))
			return
		default:
			c.unclear = true
			return
		}
		wrapped = true
	}
}

func choosesEncoding(t reflect.Type) bool {
	switch t {
	case reflect.TypeFor[grpc.ContentSubtypeCallOption](), reflect.TypeFor[grpc.ForceCodecV2CallOption](),
		reflect.TypeFor[grpc.ForceCodecCallOption](), reflect.TypeFor[grpc.CustomCodecCallOption](),
		reflect.TypeFor[grpc.MaxRetryRPCBufferSizeCallOption]():
		return true
	}
	return false
}

// embeddedOption returns the one CallOption that the struct v embeds, or else an invalid Value.
func embeddedOption(v reflect.Value) (found reflect.Value) {
	for i := range v.NumField() {
		field := v.Type().Field(i)
		if !field.Anonymous || !field.Type.Implements(optionType) {
			continue
		}
		if found.IsValid() {
			return reflect.Value{}
		}
		found = v.Field(i)
	}
	return found
}
