package gzip_test

import (
	"fmt"
	"log"

	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/gzip"
)

func ExampleRegister() {
	// A program does this in init, and calls with grpc.UseCompressor(gzip.Name).
	if err := gzip.Register(gzip.WithLevel(1)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(encoding.GetCompressor(gzip.Name).Name())
	// Output: gzip
}

func ExampleWithLevel() {
	fmt.Println(gzip.Register(gzip.WithLevel(12)))
	// Output: rebuf/compress/gzip: level 12 is not between -1 and 9
}
