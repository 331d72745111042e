package pool_test

import (
	"fmt"
	"log"

	"github.com/rebuf/rebuf/pool"
)

func Example() {
	p, err := pool.New()
	if err != nil {
		log.Fatal(err)
	}
	buf := p.Get(33000)
	fmt.Println(len(*buf), cap(*buf))
	p.Put(buf)
	fmt.Println(p.Stats().IdleBytes)
	// Output:
	// 33000 40960
	// 40960
}

func ExampleNew() {
	p, err := pool.New(pool.WithClasses(1500, 9000), pool.WithPowersOfTwo(16), pool.WithMaxIdle(8<<20))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cap(*p.GetDirty(2000)))

	_, err = pool.New(pool.WithClasses(0))
	fmt.Println(err)
	// Output:
	// 9000
	// pool: class size 0 is not positive
}

func ExampleNop() {
	p := pool.Nop()
	p.Put(p.Get(4096))
	fmt.Println(p.Stats().IdleBytes)
	// Output: 0
}
