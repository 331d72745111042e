package snappy_test

import (
	"fmt"
	"log"

	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/snappy"
)

func ExampleRegister() {
	// A program does this in init, and calls with grpc.UseCompressor(snappy.Name).
	if err := snappy.Register(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(encoding.GetCompressor(snappy.Name).Name())
	// Output: snappy
}

func ExampleWithLevel() {
	fmt.Println(snappy.Register(snappy.WithLevel(9)))
	// Output: rebuf/compress/snappy: level 9 is not between 1 and 3
}
