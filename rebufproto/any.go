package rebufproto

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rebuf/rebuf/internal/table"
)

// NewAny is [anypb.New].
func NewAny(src proto.Message) (*anypb.Any, error) {
	dst := new(anypb.Any)
	if err := MarshalAny(dst, src, MarshalOptions{}); err != nil {
		return nil, err
	}
	return dst, nil
}

// MarshalAny is [anypb.MarshalFrom].
func MarshalAny(dst *anypb.Any, src proto.Message, opts MarshalOptions) error {
	t := table.Of(src)
	if t == nil {
		return anypb.MarshalFrom(dst, src, opts.forLibrary())
	}
	value, err := opts.Marshal(src)
	if err != nil {
		return err
	}
	dst.TypeUrl, dst.Value = t.URLOf(src), value
	return nil
}

// UnmarshalAny is [anypb.UnmarshalTo].
func UnmarshalAny(src *anypb.Any, dst proto.Message, opts UnmarshalOptions) error {
	if src == nil || !src.MessageIs(dst) {
		return anypb.UnmarshalTo(src, dst, proto.UnmarshalOptions(opts)) // for its error
	}
	return opts.Unmarshal(src.GetValue(), dst)
}

// UnmarshalNewAny is [anypb.UnmarshalNew].
func UnmarshalNewAny(src *anypb.Any, opts UnmarshalOptions) (proto.Message, error) {
	// With no value to decode, the library only finds the type, or says why it cannot.
	finding := proto.UnmarshalOptions{Resolver: opts.Resolver, AllowPartial: true}
	dst, err := anypb.UnmarshalNew(&anypb.Any{TypeUrl: src.GetTypeUrl()}, finding)
	if err != nil {
		return dst, err
	}
	return dst, opts.Unmarshal(src.GetValue(), dst)
}
