package grpcadapter

import (
	"log/slog"
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/core"
)

// A role is where a codec is plugged in.
type role int

const (
	// anywhereRole is that of a codec in the application's hands.
	anywhereRole role = iota
	// installedRole is that of one that is registered in place of the codec that it delegates to.
	installedRole
	// clientRole is that of one that is forced on client calls. It has no name, since gRPC would add
	// one to the content type.
	clientRole
	// serverRole is that of one that is forced on a server.
	serverRole
)

// A codec is a Recycler's encoding.CodecV2.
type codec struct {
	recycler *core.Recycler
	role     role
	earlier  encoding.CodecV2 // what was registered when this codec was made

	// delegate is the application's codec. It is chosen at the first message that needs it, by when
	// every init has run.
	delegate   encoding.CodecV2
	chooseOnce sync.Once
}

// NewCodec returns a codec for the application to plug in where it likes.
func NewCodec(r *core.Recycler) encoding.CodecV2 { return newCodec(r, anywhereRole) }

func newCodec(r *core.Recycler, role role) *codec {
	return &codec{recycler: r, role: role, earlier: Registered()}
}

// Name returns the content subtype.
func (c *codec) Name() string {
	if c.role == clientRole {
		return ""
	}
	return protoName
}

// Marshal encodes v, which it only reads. The caller frees the result.
//
// A client keeps what it has sent, in case it must retry, and a Wrap's callback must not wait for
// that. So only a server's own codec may refer to wrapped bytes without its sender's leave.
func (c *codec) Marshal(v any) (mem.BufferSlice, error) {
	t := c.recycler.TypeOf(v)
	if t == nil {
		return c.marshalForeign(v)
	}
	return c.recycler.Encode(v.(proto.Message), t, c.role == serverRole)
}

// Unmarshal decodes data into v, which keeps no reference to data.
func (c *codec) Unmarshal(data mem.BufferSlice, v any) (err error) {
	if t := c.recycler.TypeOf(v); t != nil {
		err = c.recycler.Decode(data, v.(proto.Message), t, c.role != clientRole)
	} else {
		c.recycler.ForgetRequest(v)
		err = c.foreign().Unmarshal(data, v)
	}
	if err != nil && c.role == serverRole { // the hint is of no use to the remote caller
		c.recycler.LogOnce("a server could not decode a message. Its forced codec reads every content subtype as protobuf; "+
			"to serve others, call Install from init", slog.Any("error", err))
	}
	return err
}
