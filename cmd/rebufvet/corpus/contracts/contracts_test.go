package contracts

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
)

// Buffers and pools treat a small payload and a large one differently.
const small, large = 64, 40 << 10

func TestMain(m *testing.M) {
	// With one thread, work that a call leaves to a goroutine comes after the poison.
	runtime.GOMAXPROCS(1)
	// The checks count collections.
	debug.SetGCPercent(-1)
	os.Exit(m.Run())
}

func TestProbesMatchContracts(t *testing.T) {
	for _, problem := range mismatches(contract.BuiltIn(), probes) {
		t.Error(problem)
	}
}

func mismatches(set contract.Set, probes []probe) []string {
	var problems []string
	unprobed := maps.Clone(set)
	for _, p := range probes {
		for _, fn := range p.fns {
			name := nameOf(fn).String()
			if set[name] == nil {
				problems = append(problems, name+" has no contract")
			}
			delete(unprobed, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unprobed)) {
		problems = append(problems, name+" has no probe")
	}
	return problems
}

func TestContracts(t *testing.T) {
	set := contract.BuiltIn()
	for _, p := range probes {
		for _, fn := range p.fns {
			if c := set[nameOf(fn).String()]; c != nil {
				run(t, trial{probe: p, fn: fn, effect: c.Effect, unless: c.Unless})
			}
		}
	}
}

func TestModels(t *testing.T) {
	for _, p := range modelled {
		for _, fn := range p.fns {
			run(t, trial{probe: p, fn: fn, effect: contract.Reads})
		}
	}
	// Its one argument that can carry a payload is the message, which the error holds.
	p := probe{args: given(codes.Internal), makesError: true}
	run(t, trial{probe: p, fn: status.Error, effect: contract.Holds})
}

// run checks a function on each of its receivers, with each size of payload.
func run(t *testing.T, r trial) {
	t.Run(nameOf(r.fn).String(), func(t *testing.T) {
		signature := reflect.TypeOf(r.fn)
		receivers := list{nil}
		if r.on != nil {
			receivers = slices.DeleteFunc(slices.Clone(r.on), func(newReceiver any) bool {
				return !reflect.TypeOf(newReceiver).Out(0).AssignableTo(signature.In(0))
			})
		}
		if len(receivers) == 0 {
			t.Fatal("no receiver has the method")
		}
		nilDsts := []bool{false}
		if r.effect == contract.Appends {
			var err error
			if r.dst, err = nameOf(r.fn).dstIndex(); err != nil {
				t.Fatal(err)
			}
			// With no room in dst, a function might return its input.
			if signature.NumOut() > 0 {
				nilDsts = append(nilDsts, true)
			}
		}
		for _, r.receiver = range receivers {
			for _, r.size = range []int{small, large} {
				for _, r.nilDst = range nilDsts {
					if err := r.check(t); err != nil {
						t.Errorf("%s: %v (receiver %T, %d bytes)", r.effect, err, r.receiver, r.size)
					}
				}
			}
			// An error is another way out.
			failing := r
			failing.size, failing.failing = small, true
			if r.effect == contract.Keeps || !returnsError(signature) {
				continue
			}
			if err := failing.check(t); err != nil {
				t.Errorf("%s, with bad input: %v (receiver %T)", r.effect, err, r.receiver)
			}
		}
	})
}

func returnsError(signature reflect.Type) bool {
	return signature.NumOut() > 0 && signature.Out(signature.NumOut()-1) == reflect.TypeFor[error]()
}

// A box is a receiver that misbehaves.
type box struct{ v any }

func (b *box) keep(v any)                 { b.v = v }
func (b *box) keepDst(dst, _ []byte)      { b.v = dst }
func (b *box) hold(data []byte) *box      { b.v = data; return b }
func (b *box) keepText(m *records.Record) { b.v = m.GetText() }
func (b *box) keepTail(data []byte)       { b.v = data[len(data)-1:] }

// A textError holds the bytes that it is about.
type textError []byte

func (textError) Error() string { return "not text" }

func validate(data []byte) error {
	if !utf8.Valid(data) {
		return textError(data)
	}
	return nil
}

func TestChecksCanFail(t *testing.T) {
	var pool sync.Pool
	write := func(data []byte) { data[len(data)-1]++ }
	boxed := zero[box]
	withKit := probe{args: func(k *kit) list { return list{k} }}
	for name, test := range map[string]struct {
		trial
		want error
	}{
		"reads, but keeps":     {trial{effect: contract.Reads, fn: (*box).keep, receiver: boxed}, errKept},
		"reads, keeps a field": {trial{effect: contract.Reads, fn: (*box).keepText, receiver: boxed}, errKept},
		"reads, keeps a byte":  {trial{effect: contract.Reads, fn: (*box).keepTail, receiver: boxed}, errKept},
		"reads, but holds":     {trial{effect: contract.Reads, fn: bytes.NewReader}, errKept},
		"reads, but writes":    {trial{effect: contract.Reads, fn: write}, errWritten},
		"reads, but appends":   {trial{effect: contract.Reads, fn: func(b []byte) { _ = append(b, 1) }}, errWritten},
		"reads, but later": {trial{effect: contract.Reads, probe: withKit, fn: func(k *kit, b []byte) {
			background(k, func() { must(k.Write(b)) })
		}}, errLate},
		"reads a reader later": {trial{effect: contract.Reads, probe: withKit, fn: func(k *kit, r io.Reader) {
			background(k, func() { must(io.ReadAll(r)) })
		}}, errLate},
		"fills, but keeps": {trial{effect: contract.Fills, fn: (*box).keepTail, receiver: boxed}, errKept},
		"fills a message": {
			trial{effect: contract.Fills, fn: func(m *records.Record) { write(m.GetData()) }}, errWritten,
		},
		"appends to its input": {trial{effect: contract.Appends, fn: func(_, src []byte) { write(src) }}, errWritten},
		"appends, returns input": {
			trial{effect: contract.Appends, fn: func(_, src []byte) []byte { return src }}, errKept,
		},
		"appends, but keeps dst": {
			trial{effect: contract.Appends, fn: (*box).keepDst, receiver: boxed, dst: 1}, errKept,
		},
		"holds, in its receiver":       {trial{effect: contract.Holds, fn: (*box).hold, receiver: boxed}, errKept},
		"holds, but writes":            {trial{effect: contract.Holds, fn: write}, errWritten},
		"keeps, but only holds":        {trial{effect: contract.Keeps, fn: bytes.NewReader}, errNotKept},
		"keeps, but only pools":        {trial{effect: contract.Keeps, fn: pool.Put}, errNotKept},
		"has no payload":               {trial{effect: contract.Reads, fn: func(int) {}}, errNoLoad},
		"fails":                        {trial{effect: contract.Reads, fn: func([]byte) error { return io.EOF }}, errFailed},
		"reads, but its error holds":   {trial{effect: contract.Reads, failing: true, fn: validate}, errKept},
		"holds, and so does its error": {trial{effect: contract.Holds, failing: true, fn: validate}, errKept},
		"reads, but calls another method": {trial{effect: contract.Reads, fn: func(values []any) {
			for _, v := range values {
				if closer, isCloser := v.(io.Closer); isCloser {
					ok(closer.Close())
				}
			}
		}}, errKept},
		"reads, but has a hook": {
			trial{effect: contract.Reads, fn: (*zap.Logger).Info, receiver: zapLogger}, errKept,
		},
		// This is why it has no contract: a goroutine reads ahead until the decoder is closed.
		"zstd.NewReader holds": {trial{effect: contract.Holds, fn: zstd.NewReader, probe: probe{
			args: func(k *kit) list { return list{stalled(k), []zstd.DOption{zstd.WithDecoderConcurrency(2)}} },
		}}, errKept},
	} {
		t.Run(name, func(t *testing.T) {
			test.size = small
			if err := test.check(t); !errors.Is(err, test.want) {
				t.Errorf("got %v, want %v", err, test.want)
			}
		})
	}
}

func TestAppendsNeedsDst(t *testing.T) {
	if _, err := nameOf(proto.MarshalOptions.Marshal).dstIndex(); !errors.Is(err, errNoDst) {
		t.Errorf("got %v, want %v", err, errNoDst)
	}
}

func TestMismatchesAreFound(t *testing.T) {
	set := contract.Set{}
	ok(set.Add("test", "reads fmt.{Sprint,Sprintf} a reason"))
	got := mismatches(set, []probe{{fns: list{fmt.Sprint, (*bytes.Buffer).Write}}})
	want := []string{"(*bytes.Buffer).Write has no contract", "fmt.Sprintf has no probe"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The encoder's bit writer still points into the last dst, but is reset before it is used.
func TestEncodeAllLeavesOldDstAlone(t *testing.T) {
	k := &kit{t: t, size: small}
	encoder := must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)))
	dst := make([]byte, 1024)
	want := bytes.Clone(encoder.EncodeAll(k.plain(), dst[:0]))
	poisoned := bytes.Repeat([]byte{poison}, len(dst))
	copy(dst, poisoned)
	if got := encoder.EncodeAll(k.plain(), nil); !bytes.Equal(got, want) || !bytes.Equal(dst, poisoned) {
		t.Error("the second call used the first call's dst")
	}
}

// A watcher is a stats handler that counts how often it is shown a sent message.
type watcher struct{ shown atomic.Int32 }

func (*watcher) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*watcher) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*watcher) HandleConn(context.Context, stats.ConnStats)                       {}

func (w *watcher) HandleRPC(_ context.Context, event stats.RPCStats) {
	if out, isOut := event.(*stats.OutPayload); isOut && out.Payload != nil {
		w.shown.Add(1)
	}
}

// A client's stream refers to what it has sent for as long as it may be retried. A retry sends the
// encoded bytes, but shows stats handlers the message itself, hence the contract's unless clause.
func TestRetryShowsSentMessageToStatsHandler(t *testing.T) {
	k := &kit{t: t, size: small}
	defer k.close()
	const config = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2, "initialBackoff": "0.000001s",
		"maxBackoff": "0.000001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`
	var w watcher
	stream := open(k, dial(k, func(_ any, stream grpc.ServerStream) error {
		ok(stream.RecvMsg(new(records.Record)))
		return status.Error(codes.Unavailable, "try again")
	}, grpc.WithStatsHandler(&w), grpc.WithDefaultServiceConfig(config)))
	ok(stream.SendMsg(k.message()))
	before := w.shown.Load()
	drain(k, stream.RecvMsg)
	if w.shown.Load() == before {
		t.Error("the retry did not show the message, so SendMsg's contract may no longer need its unless clause")
	}
}
