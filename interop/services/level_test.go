package services

import (
	"reflect"
	"testing"

	"google.golang.org/grpc/encoding"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
)

// A level is what a program gets from Install alone, with no option on any server or connection.
type level struct {
	recycler *rebuf.Recycler // nil for stock gRPC
	bulk     bool
}

// eachLevel runs test under stock gRPC, and under Install with exact and with bulk allocation.
func eachLevel(t *testing.T, test func(t *testing.T, l level)) {
	runAlone(t, "stock", func(t *testing.T) { test(t, level{}) })
	runAlone(t, "exact", func(t *testing.T) { level{recycler: rebuf.New()}.run(t, test) })
	runAlone(t, "bulk", func(t *testing.T) {
		level{recycler: rebuf.New(rebuf.WithBulkAllocation()), bulk: true}.run(t, test)
	})
}

// run installs the level's Recycler, and fails the test if the traffic went past it.
func (l level) run(t *testing.T, test func(t *testing.T, l level)) {
	l.recycler.Install()
	test(t, l)

	if registered := encoding.GetCodecV2("proto"); reflect.TypeOf(registered) != reflect.TypeOf(l.recycler.Codec()) {
		t.Errorf("the registered codec is a %T, want rebuf's", registered)
	}
	stats := l.recycler.Stats()
	if stats.Delegated != 0 {
		t.Errorf("%d messages were handed to another codec, want none", stats.Delegated)
	}
	var reused uint64
	for _, class := range stats.Pool.Classes {
		reused += class.Hits
	}
	if reused == 0 {
		t.Error("the pool reused no buffer")
	}
}

// wantMessages compares two lists. It prints no message, since some are very large.
func wantMessages[M proto.Message](t *testing.T, what string, got, want []M) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d messages, want %d", what, len(got), len(want))
	}
	for i := range want {
		if !proto.Equal(got[i], want[i]) {
			t.Fatalf("%s: message %d of %d is wrong", what, i, len(want))
		}
	}
}
