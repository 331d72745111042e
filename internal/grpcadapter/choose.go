package grpcadapter

import (
	"math"
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
)

// defaultRetryBuffer is gRPC's default for MaxRetryRPCBufferSize.
const defaultRetryBuffer = 256 << 10

// A callChoice is what a call's options say about its encoding.
type callChoice struct {
	subtype string
	// forcesCodec means that an option names a codec, and forcesOurs that that is one of rebuf's.
	forcesCodec, forcesOurs bool
	compressed              bool
	retryBuffer             int
	static                  bool // whether generated code named the method
	// unclear means that an option may say something that rebuf cannot read.
	unclear bool
}

func readChoice(opts []grpc.CallOption) callChoice {
	c := callChoice{retryBuffer: defaultRetryBuffer}
	for _, opt := range opts {
		c.note(opt)
	}
	if c.unclear {
		c.retryBuffer = math.MaxInt
	}
	return c
}

// leavesCodecOpen reports whether the call would use the registered protobuf codec.
func (c *callChoice) leavesCodecOpen() bool {
	return !c.unclear && !c.forcesCodec && (c.subtype == "" || c.subtype == protoName)
}

func (c *callChoice) note(opt grpc.CallOption) {
	switch opt := opt.(type) {
	case grpc.ContentSubtypeCallOption:
		c.subtype = opt.ContentSubtype
	case grpc.ForceCodecV2CallOption:
		_, ours := opt.CodecV2.(*codec)
		c.forcesCodec, c.forcesOurs = true, ours
	case grpc.ForceCodecCallOption, grpc.CustomCodecCallOption:
		c.forcesCodec, c.forcesOurs = true, false
	case grpc.CompressorCallOption:
		c.compressed = opt.CompressorType != "" && opt.CompressorType != encoding.Identity
	case grpc.MaxRetryRPCBufferSizeCallOption:
		c.retryBuffer = opt.MaxRetryRPCBufferSize
	case grpc.StaticMethodCallOption:
		c.static = true
	case nil:
		c.unclear = true
	default:
		if inner := unwrap(opt); reflect.TypeOf(inner) != reflect.TypeOf(opt) {
			c.note(inner)
		}
	}
}

var optionType = reflect.TypeFor[grpc.CallOption]()

// unwrap returns the option of gRPC's behind opt, or nil if it cannot read that. Only gRPC can
// implement a CallOption, so every other one is a pointer to one of those, or embeds it.
func unwrap(opt grpc.CallOption) (inner grpc.CallOption) {
	for v := reflect.ValueOf(opt); ; {
		switch {
		case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
			v = v.Elem()
		case v.Kind() != reflect.Struct: // nil, or an embedding that is ambiguous
			return nil
		case v.Type().PkgPath() != optionType.PkgPath():
			v = embeddedOption(v)
		case v.CanInterface():
			inner, _ = v.Interface().(grpc.CallOption)
			return inner
		case v.IsZero(): // an unexported field hides its value, but that of an EmptyCallOption is known
			v = reflect.Zero(v.Type())
		default:
			return nil
		}
	}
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
