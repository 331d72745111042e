package bufpool

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLookupAgreesWithBinarySearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sets := [][]int{nil, {1}, {1, 2, 3}, {1 << (30 + 10*(bits.UintSize/64)), 1<<(30+10*(bits.UintSize/64)) - 1}, defaultClasses()}
	for range 200 {
		var sizes []int
		for range 1 + random.IntN(20) {
			size := 1 + random.IntN(1<<random.IntN((30+10*(bits.UintSize/64))))
			for range 1 + random.IntN(5) { // neighbours share an entry of the table
				sizes = append(sizes, size+random.IntN(1<<random.IntN(10)))
			}
		}
		sets = append(sets, sizes)
	}
	for _, sizes := range sets {
		table := newClassTable(sizes)
		probes := []int{1, 2, math.MaxInt}
		for _, size := range sizes {
			probes = append(probes, max(size-1, 1), size, size+1, 1+random.IntN(size))
		}
		for _, n := range probes {
			want, _ := slices.BinarySearch(table.sizes, n)
			if got := table.roundUp(n); got != want {
				t.Fatalf("classes %v: size %d is in class %d, want %d", table.sizes, n, got, want)
			}
		}
	}
}

func TestDefaultClassesWasteAtMostAQuarter(t *testing.T) {
	table := newClassTable(defaultClasses())
	for _, boundary := range table.sizes[:table.count-1] {
		for n := boundary - 1; n <= boundary+1; n++ {
			if size := table.sizes[table.roundUp(n)]; n >= 1<<10 && size-n > n/4 {
				t.Errorf("%d bytes take %d", n, size)
			}
		}
	}
	if table.roundUp(64<<20+16) == table.count {
		t.Error("a framed 64 MiB payload has no class")
	}
	if size := table.sizes[table.roundUp(1<<20+16)]; size != 1<<20+framing {
		t.Errorf("a framed 1 MiB payload takes %d", size)
	}
}

func BenchmarkClassLookup(b *testing.B) {
	for _, count := range []int{5, 9, 60} {
		sizes := make([]int, count)
		for i := range sizes {
			sizes[i] = int(256 * math.Pow(1<<14, float64(i)/float64(count-1)))
		}
		table := newClassTable(sizes)
		random := rand.New(rand.NewPCG(1, 2))
		var probes [1 << 14]int
		for i := range probes {
			probes[i] = int(128 * math.Pow(1<<15, random.Float64()))
		}
		b.Run(fmt.Sprintf("classes=%d/table", count), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				table.roundUp(probes[i%len(probes)])
			}
		})
		b.Run(fmt.Sprintf("classes=%d/binary-search", count), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				_, _ = slices.BinarySearch(table.sizes, probes[i%len(probes)])
			}
		})
	}
}
