package rebuf_test

import (
	"runtime"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf/internal/testutil"
)

// gRPC may still have a stream's bytes in its queue when the handler has returned and its stream has been collected.
func TestLifetimeWrapThatACodecPassesThroughOutlastsItsHandler(t *testing.T) {
	g := newRig(t)
	g.after = append(g.after, grpc.ForceServerCodecV2(editingCodec{g.r.Codec(), func(inner encoding.CodecV2, v any) (mem.BufferSlice, error) {
		if len(v.(*blob).GetData()) == 0 {
			return inner.Marshal(v)
		}
		return passingCodec{}.Marshal(v)
	}}))
	g.start(handlers{download: func(_ *blob, stream downloadStream) error {
		data := testutil.Pattern(0, stallSize)
		buf := g.r.Wrap(data, func() { clear(data) }) // this stands for unmapping a file
		defer buf.Release()
		if err := stream.Send(&blob{Note: "a header"}); err != nil {
			return err
		}
		return stream.Send(&blob{Data: buf.Freeze()})
	}})
	stream, err := g.Download(t.Context(), new(blob))
	g.must(err)
	g.awaitEnded(1)
	for range 5 {
		runtime.GC()
		testutil.RunFinalizers(t)
	}
	g.recv(stream)
	g.check("the wrapped bytes", g.recv(stream))
}
