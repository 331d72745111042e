//go:build unix

package compat

import (
	"fmt"
	"syscall"
	"testing"

	"google.golang.org/grpc/encoding"
)

// BenchmarkRoundTrip compares the defaults.
func BenchmarkRoundTrip(b *testing.B) {
	for _, size := range []int{1 << 10, 64 << 10, 1 << 20} {
		for _, text := range corpora(b, size) {
			for _, f := range formats {
				name := fmt.Sprintf("size=%d/data=%s/format=%s", size, text.name, f.peer.Name())
				b.Run(name+"/by=peer", func(b *testing.B) { roundTrips(b, f.peer, text.data) })
				b.Run(name+"/by=rebuf", func(b *testing.B) { roundTrips(b, f.registered(b, f.register()), text.data) })
			}
		}
	}
}

// BenchmarkLevels shows what each level costs and saves, at 1 MiB.
func BenchmarkLevels(b *testing.B) {
	for _, text := range corpora(b, 1<<20) {
		for _, f := range formats {
			for _, level := range f.levels {
				b.Run(fmt.Sprintf("data=%s/format=%s/level=%d", text.name, f.peer.Name(), level), func(b *testing.B) {
					roundTrips(b, f.registered(b, f.atLevel(level)), text.data)
				})
			}
		}
	}
}

// roundTrips compresses and decompresses data. It reports the compressed size,
// and the CPU time of the whole process, so that the collector's is counted.
func roundTrips(b *testing.B, c encoding.Compressor, data []byte) {
	var size int
	roundTrip := func() {
		packed := compress(b, c, data)
		size = packed.Len()
		decompress(b, c, packed).Free()
		packed.Free()
	}
	roundTrip()
	b.ReportAllocs()
	start := cpuNanoseconds(b)
	for b.Loop() {
		roundTrip()
	}
	b.ReportMetric(float64(cpuNanoseconds(b)-start)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(size), "wire-B/op")
}

func cpuNanoseconds(b *testing.B) int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return usage.Utime.Nano() + usage.Stime.Nano()
}
