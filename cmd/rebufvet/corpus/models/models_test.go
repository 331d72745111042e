package models

import (
	"bytes"
	"context"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"weak"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/models/keeps"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/models/safe"
)

func TestLabels(t *testing.T) {
	for cases, wantKept := range map[any]bool{keeps.Found: true, keeps.Doubted: true, safe.Cases: false} {
		for method, run := range reflect.ValueOf(cases).Methods() {
			t.Run(method.Type.In(0).Name()+"/"+method.Name, func(t *testing.T) {
				result, parts := call(t.Context(), run)
				if got := isKept(parts, wantKept); got != wantKept {
					t.Errorf("a part of the request is reachable: got %v, want %v", got, wantKept)
				}
				runtime.KeepAlive(result)
			})
		}
	}
}

// A part reports whether some memory that a message scope would lend is still reachable.
type part func() bool

func partAt[T any](pointer *T) part {
	weakPointer := weak.Make(pointer)
	return func() bool { return weakPointer.Value() != nil }
}

// call is apart from the test so that the request does not stay on its stack.
//
//go:noinline
func call(ctx context.Context, run reflect.Value) (result any, parts []part) {
	// The sizes keep the parts from the tiny allocator, whose objects share their lifetimes.
	payload := func() []byte { return bytes.Repeat([]byte("1"), 64) }
	record := &records.Record{Data: payload(), Text: "text", Child: &records.Record{Data: payload()}, Numbers: make([]int64, 8)}
	mask := &fieldmaskpb.FieldMask{Paths: []string{"text", "child.data", "child"}}
	request := reflect.ValueOf(record)
	parts = []part{partAt(&record.Data[0]), partAt(record.Child), partAt(&record.Child.Data[0]), partAt(&record.Numbers[0])}
	if run.Type().In(1) == reflect.TypeOf(mask) {
		request, parts = reflect.ValueOf(mask), []part{partAt(&mask.Paths[0])}
	}
	return run.Call([]reflect.Value{reflect.ValueOf(ctx), request})[0].Interface(), parts
}

// isKept reports whether a part outlasts the collections. A pool holds a stale reference for two, and a goroutine
// that has done its work may need a turn to end, so a case that should keep nothing is given many.
func isKept(parts []part, expected bool) bool {
	collections := 1000
	if expected {
		collections = 3
	}
	for range collections {
		runtime.GC()
		if !slices.ContainsFunc(parts, func(isReachable part) bool { return isReachable() }) {
			return false
		}
	}
	return true
}
