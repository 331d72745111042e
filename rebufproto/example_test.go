package rebufproto_test

import (
	"fmt"
	"log"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rebuf/rebuf/rebufproto"
)

func Example() {
	resource, err := structpb.NewStruct(map[string]any{"name": "backend", "weight": 3})
	if err != nil {
		log.Fatal(err)
	}
	data, err := rebufproto.MarshalOptions{Deterministic: true}.Marshal(resource)
	if err != nil {
		log.Fatal(err)
	}
	var decoded structpb.Struct
	if err := rebufproto.Unmarshal(data, &decoded); err != nil {
		log.Fatal(err)
	}
	fmt.Println(decoded.AsMap())
	// Output: map[name:backend weight:3]
}

func ExampleNewAny() {
	packed, err := rebufproto.NewAny(structpb.NewStringValue("backend"))
	if err != nil {
		log.Fatal(err)
	}
	var value structpb.Value
	if err := rebufproto.UnmarshalAny(packed, &value, rebufproto.UnmarshalOptions{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(packed.GetTypeUrl(), value.GetStringValue())
	// Output: type.googleapis.com/google.protobuf.Value backend
}
