package testutil

import (
	"github.com/rebuf/rebuf/pool"
)

// Dirt is the byte that Churn writes.
const Dirt = 0xdd

// Churn overwrites every idle buffer in p, as its next owner would.
func Churn(p *pool.Pool) {
	var taken []*[]byte
	for _, class := range p.Stats().Classes {
		for left := class.IdleBytes; left > 0; {
			buf := p.GetDirty(class.Size)
			data := (*buf)[:cap(*buf)]
			left -= len(data)
			data[0] = Dirt
			for n := 1; n < len(data); n *= 2 {
				copy(data[n:], data[:n])
			}
			taken = append(taken, buf)
		}
	}
	for _, buf := range taken {
		p.Put(buf)
	}
}
