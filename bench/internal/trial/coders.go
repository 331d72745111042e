package trial

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/bench/internal/shapes"
	"github.com/rebuf/rebuf/internal/core"
	messages "github.com/rebuf/rebuf/internal/message"
)

func stockCoder(job coding) coder { return codecCoder(job, encoding.GetCodecV2("proto")) }

func exactCoder(job coding) coder { return codecCoder(job, rebuf.New().Codec()) }

func bulkCoder(job coding) coder {
	return codecCoder(job, rebuf.New(rebuf.WithBulkAllocation()).Codec())
}

func codecCoder(job coding, c encoding.CodecV2) coder {
	blank := job.blank()
	return coder{
		blank:  blank,
		encode: func(m proto.Message) (mem.BufferSlice, error) { return c.Marshal(m) },
		decode: func(pieces mem.BufferSlice, use func(proto.Message)) error {
			m := blank()
			err := c.Unmarshal(pieces, m)
			use(m)
			return err
		},
	}
}

func onlyDecodes(w Workload, _ shapes.Shape) bool { return w != Encode }

// scopedCoder does what a stream with a message scope does for each message.
func scopedCoder(job coding) coder {
	r, blank := rebuf.New(rebuf.WithMessageScopes(exportMethod)), job.blank()
	c, state := r.Codec(), (*core.Handle)(r).Open()
	return coder{decode: func(pieces mem.BufferSlice, use func(proto.Message)) error {
		m := blank()
		state.Expect(m, messages.LendWhole)
		err := c.Unmarshal(pieces, m)
		loan, _ := state.Collect(m)
		use(m)
		loan.Release(false)
		return err
	}}
}

func hasTwin(_ Workload, s shapes.Shape) bool { return s.Twin != nil }

func pooledTwinCoder(job coding) coder { return twinCoder(job.shape.Twin, shapes.Twin.ReturnToVTPool) }

func unpooledTwinCoder(job coding) coder {
	// Nothing goes back to the pools, so they only ever allocate.
	return twinCoder(job.shape.Twin, func(shapes.Twin) {})
}

// twinCoder runs vtprotobuf's code on buffers that are reused and never cleared.
func twinCoder(get func() shapes.Twin, put func(shapes.Twin)) coder {
	var buf []byte
	return coder{
		blank: func() proto.Message { return get() },
		encode: func(m proto.Message) (mem.BufferSlice, error) {
			twin := m.(shapes.Twin)
			buf = resize(buf, twin.SizeVT())
			_, err := twin.MarshalToSizedBufferVT(buf)
			return mem.BufferSlice{mem.SliceBuffer(buf)}, err
		},
		decode: func(pieces mem.BufferSlice, use func(proto.Message)) error {
			m := get()
			err := m.UnmarshalVT(joined(pieces, &buf))
			use(m)
			put(m)
			return err
		},
	}
}

// joined returns the bytes of pieces, which are in buf unless there is just one.
func joined(pieces mem.BufferSlice, buf *[]byte) []byte {
	if len(pieces) == 1 {
		return pieces[0].ReadOnlyData()
	}
	*buf = resize(*buf, pieces.Len())
	pieces.CopyTo(*buf)
	return *buf
}
