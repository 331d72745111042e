package message_test

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/message"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

func operations(m proto.Message, frames mem.BufferSlice, target proto.Message) map[string]func(encoding.CodecV2) {
	return map[string]func(encoding.CodecV2){
		"encode": func(c encoding.CodecV2) {
			pieces, err := c.Marshal(m)
			if err != nil {
				panic(err)
			}
			pieces.Free()
		},
		"decode": func(c encoding.CodecV2) {
			if err := c.Unmarshal(frames, target); err != nil {
				panic(err)
			}
		},
	}
}

func benchmarkMessage(b *testing.B, m proto.Message, threshold int) {
	encoded, _ := proto.Marshal(m)
	frames, target := testutil.Frames(encoded), m.ProtoReflect().New().Interface()
	ops, stock := operations(m, frames, target), encoding.GetCodecV2("proto")
	r := newRig()
	r.Coder = message.New(r.heap, threshold, false)
	run := func(name string, f func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			f() // fills the pool
			for b.Loop() {
				f()
			}
		})
	}
	home := make([]byte, len(encoded))
	run("op=copy/codec=none", func() { frames.CopyTo(home) })

	decode := ops["decode"]
	run("op=decode/codec=stock", func() { decode(stock) })
	run("op=decode/codec=rebuf", func() { decode(r) })
	run("op=decode/codec=scoped", func() {
		loan, _ := r.borrow(frames, target)
		loan.Release(false)
	})

	encode := ops["encode"]
	run("op=encode/codec=stock", func() { encode(stock) })
	run("op=encode/codec=rebuf", func() { encode(r) })
	held := r.freeze(m)
	defer held.Release(false)
	defer r.heap.Wrap(home, nil).Release()
	run("op=encode/codec=frozen", func() { encode(r) })
}

func BenchmarkCodec(b *testing.B) {
	for _, size := range []int{1, 1 << 10, 8 << 10, 64 << 10, 512 << 10, 1 << 20, 4 << 20} {
		b.Run(fmt.Sprint("size=", size), func(b *testing.B) {
			benchmarkMessage(b, &testpb.Blob{Id: 1, Data: testutil.Pattern(1, size)}, 0)
		})
	}
	b.Run("size=100x65536", func(b *testing.B) {
		batch := new(testpb.Batch)
		for i := range 100 {
			batch.Blobs = append(batch.Blobs, &testpb.Blob{Id: 1, Data: testutil.Pattern(i, 64<<10)})
		}
		benchmarkMessage(b, batch, 0)
	})
}

// BenchmarkThreshold treats every size as a payload, to show where that pays.
func BenchmarkThreshold(b *testing.B) {
	for size := 256; size <= 32<<10; size *= 2 {
		b.Run(fmt.Sprint("size=", size), func(b *testing.B) {
			benchmarkMessage(b, &testpb.Blob{Id: 1, Data: testutil.Pattern(1, size)}, 256)
		})
	}
}
