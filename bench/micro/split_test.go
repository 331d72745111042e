package micro

import (
	"testing"

	"google.golang.org/grpc/mem"

	"github.com/rebuf/rebuf"
)

const (
	// Each operation takes a byte off the end of one long-lived buffer, so that it
	// is a split and a release and nothing else. This many use a buffer up.
	splitsPerBuffer = 1 << 20
	// The buffer stays above the size at which either library stops counting references.
	splitBufferBytes = splitsPerBuffer + 4096
)

func BenchmarkSplitAndRelease(b *testing.B) {
	b.Run("impl=rebuf", func(b *testing.B) {
		r := rebuf.New()
		whole := r.NewBuffer(splitBufferBytes)
		defer whole.Release()
		b.ReportAllocs()
		head, n := whole.Ref(), splitBufferBytes
		for b.Loop() {
			if n == splitBufferBytes-splitsPerBuffer {
				head.Release()
				head, n = whole.Ref(), splitBufferBytes
			}
			n--
			head.Split(n).Release()
		}
		head.Release()
	})

	b.Run("impl=grpc", func(b *testing.B) {
		memory := make([]byte, splitBufferBytes)
		newHead := func() mem.Buffer { return mem.NewBuffer(&memory, mem.NopBufferPool{}) }
		b.ReportAllocs()
		head, n := newHead(), splitBufferBytes
		for b.Loop() {
			if n == splitBufferBytes-splitsPerBuffer {
				head.Free()
				head, n = newHead(), splitBufferBytes
			}
			n--
			var rest mem.Buffer
			head, rest = mem.SplitUnsafe(head, n)
			rest.Free()
		}
		head.Free()
	})
}
