//go:build amd64 || arm64

package trial

import (
	"buf.build/go/hyperpb"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/bench/internal/shapes"
)

// hyperpbCodes leaves out encoding, since its messages are read-only, and descriptors, which it refuses.
func hyperpbCodes(w Workload, s shapes.Shape) bool { return w != Encode && s.Twin != nil }

// hyperpbCoder has all that its manual offers: a type compiled with a profile of these
// messages, a reused arena, and fields that point into the input.
func hyperpbCoder(job coding) coder {
	messageType := hyperpb.CompileMessageDescriptor(job.specimens[0].message.ProtoReflect().Descriptor())
	profile := messageType.NewProfile()
	for _, s := range job.specimens {
		// An error would recur, and be reported, when the result is checked.
		_ = hyperpb.NewMessage(messageType).Unmarshal(s.pieces.Materialize(), hyperpb.WithRecordProfile(profile, 1))
	}
	messageType = messageType.Recompile(profile)
	shared, aliasing := new(hyperpb.Shared), hyperpb.WithAllowAlias(true)
	var buf []byte
	return coder{decode: func(pieces mem.BufferSlice, use func(proto.Message)) error {
		defer shared.Free()
		m := shared.NewMessage(messageType)
		err := m.Unmarshal(joined(pieces, &buf), aliasing)
		use(m)
		return err
	}}
}
