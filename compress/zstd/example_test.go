package zstd_test

import (
	"fmt"
	"log"

	"google.golang.org/grpc/encoding"

	"github.com/rebuf/rebuf/compress/zstd"
)

func ExampleRegister() {
	// A program does this in init, and calls with grpc.UseCompressor(zstd.Name).
	if err := zstd.Register(zstd.WithLevel(1), zstd.WithMaxWindow(32<<20)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(encoding.GetCompressor(zstd.Name).Name())
	// Output: zstd
}

func ExampleWithMaxWindow() {
	fmt.Println(zstd.Register(zstd.WithMaxWindow(5 << 20)))
	// Output: rebuf/compress/zstd: window 5242880 is not a power of two from 1 KiB to 512 MiB
}
