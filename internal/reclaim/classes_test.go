package reclaim

import (
	"math"
	"testing"

	"github.com/rebuf/rebuf/internal/address"
)

func TestClasses(t *testing.T) {
	p, err := NewBytes(math.MaxInt, 0, false)
	if err != nil {
		t.Fatal(err)
	}
	if first, last := sizesOf(p)[0], sizesOf(p)[len(sizesOf(p))-1]; first != minSize || last < 64<<20 {
		t.Errorf("classes run from %d to %d, want from %d to 64 MiB", first, last, minSize)
	}
	for i, size := range sizesOf(p)[1:] {
		if previous := sizesOf(p)[i]; size <= previous || size > previous+previous/4 {
			t.Errorf("class %d follows %d, want one up to a quarter larger", size, previous)
		}
	}
}

func TestClassBoundaries(t *testing.T) {
	all, err := NewBytes(4<<20, 0, false)
	if err != nil {
		t.Fatal(err)
	}
	for i, size := range sizesOf(all)[:len(sizesOf(all))-1] {
		for n, want := range map[int]int{max(size-1, minSize): size, size: size, size + 1: sizesOf(all)[i+1]} {
			p, err := NewBytes(8<<20, 0, false)
			if err != nil {
				t.Fatal(err)
			}
			data := p.Make(n)
			if stats := p.Stats(); len(data) != n || cap(data) != n || stats.ArmedBytes != want {
				t.Errorf("Make(%d): length %d, capacity %d, %+v; want an array of %d", n, len(data), cap(data), stats, want)
			}
			if addr := address.OfBytes(data); addr%64 != 0 {
				t.Errorf("Make(%d) is at %#x, want a multiple of 64", n, addr)
			}
		}
	}
}

func sizesOf(p *Bytes) (sizes []int) {
	for _, c := range p.classes {
		sizes = append(sizes, c.size)
	}
	return sizes
}
