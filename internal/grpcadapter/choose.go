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
		reflect.TypeFor[grpc.CompressorCallOption](), reflect.TypeFor[grpc.MaxRetryRPCBufferSizeCallOption]():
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
