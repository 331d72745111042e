package autopool_test

import (
	"fmt"
	"log"
	"runtime"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rebuf/rebuf/autopool"
)

func ExampleNewBytes() {
	p, err := autopool.NewBytes(32 << 20)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Stats().BudgetBytes)

	_, err = autopool.NewBytes(-1)
	fmt.Println(err)
	// Output:
	// 33554432
	// autopool: budget -1 is negative
}

func ExampleWithHeapShare() {
	// About a fifth more memory than without the pool, and at most 256 MiB more.
	p, err := autopool.NewBytes(256<<20, autopool.WithHeapShare(0.2))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(p.Make(100_000)))
	// Output: 100000
}

func ExampleBytes_Make() {
	p, err := autopool.NewBytes(32 << 20)
	if err != nil {
		log.Fatal(err)
	}
	data := p.Make(100_000)
	copy(data, "header, then the rest")
	header := data[:6] // keeps the whole array out of the pool

	runtime.GC()
	copy(p.Make(100_000), "another message")
	fmt.Printf("%s\n", header)
	// Output: header
}

func ExampleBytes_Join() {
	p, err := autopool.NewBytes(32 << 20)
	if err != nil {
		log.Fatal(err)
	}
	frames := [][]byte{make([]byte, 16384), make([]byte, 16384), make([]byte, 232)}
	payload := p.Join(frames)
	fmt.Println(len(payload), cap(payload))
	// Output: 33000 33000
}

func ExampleBytes_Stats() {
	p, err := autopool.NewBytes(32 << 20)
	if err != nil {
		log.Fatal(err)
	}
	p.Make(64 << 10)
	for p.Stats().ReturnedBytes == 0 {
		runtime.GC() // a real program collects as it allocates
	}
	fmt.Println(p.Stats().ReturnedBytes)
	// Output: 65536
}

func ExampleNewObjects() {
	// Each message will point to about 100 KB.
	messages, err := autopool.NewObjects[wrapperspb.BytesValue](8<<20, 100_000)
	if err != nil {
		log.Fatal(err)
	}
	message := messages.Get() // always empty
	fmt.Println(len(message.Value))
	// Output: 0
}

func ExampleNewObjectsAssumingNoEscape() {
	// This is safe only if no code keeps Value without keeping its message.
	messages, err := autopool.NewObjectsAssumingNoEscape(8<<20, 100_000, func(m *wrapperspb.BytesValue) {
		value := m.Value
		m.Reset()
		m.Value = value[:0]
	})
	if err != nil {
		log.Fatal(err)
	}
	message := messages.Get()
	message.Value = append(message.Value, "reply"...)
	fmt.Printf("%s\n", message.Value)
	// Output: reply
}
