package contracts

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/sirupsen/logrus"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/runtime/protoiface"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
)

// poison overwrites the payloads as soon as the call returns, as recycling them would.
const poison = '#'

// A payload stands for borrowed memory.
type payload struct {
	data     []byte // nil after the call
	original []byte
	pointer  weak.Pointer[byte]
	isDst    bool
	isTyped  bool // it is the memory of a list of another type, which any bytes would not do for
}

func (p *payload) isGone() bool { return p.pointer.Value() == nil }

// A kit makes the arguments of one call, and tracks the payloads in them.
type kit struct {
	t         *testing.T
	size      int
	plainText bool
	payloads  []*payload
	alive     []any
	closers   []func()
	// failing means that the call is to fail if it can: its payloads are garbled, and its readers and writers are broken.
	failing bool
	// spied has what each spy was given, by the name of the method or the hook through which that was.
	spied map[string][]any

	returned, usedLate atomic.Bool

	mu     sync.Mutex
	out    bytes.Buffer
	decode func(io.Reader) io.Reader // undoes a compressor that writes to the kit
}

// Write collects what loggers, writers and peers put out.
func (k *kit) Write(p []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.out.Write(p)
}

func (k *kit) output() []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.decode != nil {
		return must(io.ReadAll(k.decode(&k.out)))
	}
	return k.out.Bytes()
}

// keep keeps v alive through the checks, to show that it refers to no payload.
func (k *kit) keep(v any) any {
	k.alive = append(k.alive, v)
	return v
}

func (k *kit) onClose(f func()) { k.closers = append(k.closers, f) }

func (k *kit) close() {
	for _, f := range slices.Backward(k.closers) {
		f()
	}
	k.closers = nil
}

// lend returns a payload with the content. Its spare capacity shows an append,
// and keeps it from the tiny allocator, whose objects share their lifetimes.
func (k *kit) lend(content []byte) []byte {
	data := append(make([]byte, 0, len(content)+64), content...)
	k.payloads = append(k.payloads, &payload{
		data: data, original: bytes.Clone(data[:cap(data)]), pointer: weak.Make(&data[0]),
	})
	return data
}

// garble makes the payloads bad input, and breaks the carriers.
func (k *kit) garble() {
	k.failing = true
	for _, p := range k.payloads {
		if !p.isTyped {
			half := len(p.data) / 2
			copy(p.data[half:], bytes.Repeat([]byte{0xff}, len(p.data)))
			copy(p.original, p.data)
		}
	}
}

// plain returns bytes that are not a payload.
func (k *kit) plain() []byte { return bytes.Repeat([]byte("payload "), k.size/8) }

func (k *kit) bytes() []byte { return k.lend(k.plain()) }

// dst has room for any result, so that the result does alias it.
func (k *kit) dst() []byte {
	data := k.lend(make([]byte, 4*k.size+1024))
	k.payloads[len(k.payloads)-1].isDst = true
	return data[:2*k.size]
}

func (k *kit) text() string {
	if k.plainText {
		return "a plain string"
	}
	data := k.lend([]byte("a borrowed string"))
	return unsafe.String(&data[0], len(data))
}

func record(data func() []byte, text func() string) *records.Record {
	return &records.Record{
		Data:     data(),
		Text:     text(),
		ByNumber: map[int32]*records.Record{1: {Choice: &records.Record_ChosenData{ChosenData: data()}}},
		Any:      &anypb.Any{TypeUrl: "type.googleapis.com/rebuf.corpus.Record"},
	}
}

func (k *kit) message() *records.Record { return record(k.bytes, k.text) }

func (k *kit) plainMessage() *records.Record {
	return record(k.plain, func() string { return "a plain string" })
}

// values alternates keys and values, as some loggers want.
func (k *kit) values() []any {
	values := []any{k.text(), k.bytes(), k.text(), k.message(), k.text(), map[string]any{k.text(): k.bytes()}}
	for _, spy := range k.spies() {
		values = append(values, "spy", spy)
	}
	return values
}

func (k *kit) attrs() []slog.Attr {
	return []slog.Attr{slog.String(k.text(), k.text()), slog.Any("bytes", k.bytes()), slog.Group("group", k.values()...)}
}

var errBroken = errors.New("broken")

// A carrier is a reader or writer that refers to a payload, and notes any use after the call.
type carrier struct {
	k    *kit
	data *bytes.Reader
}

func (k *kit) carrier(content []byte) *carrier { return &carrier{k, bytes.NewReader(k.lend(content))} }

func (c *carrier) use() {
	if c.k.returned.Load() {
		c.k.usedLate.Store(true)
	}
}

func (c *carrier) Read(p []byte) (int, error) {
	c.use()
	if c.k.failing {
		return 0, errBroken
	}
	return c.data.Read(p)
}

func (c *carrier) Write(p []byte) (int, error) {
	c.use()
	if c.k.failing {
		return 0, errBroken
	}
	return c.k.Write(p)
}

// argument makes a value of a parameter's type, with payloads in it if the type can carry any.
func (k *kit) argument(t reflect.Type) reflect.Value {
	p := reflect.New(t)
	switch p := p.Interface().(type) {
	case *[]byte:
		*p = k.bytes()
	case *string:
		*p = k.text()
	case *any:
		*p = k.values()
	case *[]any:
		*p = k.values()
	case *error:
		*p = errors.New(k.text())
	case *proto.Message:
		*p = k.message()
	case *protoiface.MessageV1:
		*p = k.message()
	case **records.Record:
		*p = k.message()
	case *io.Reader:
		*p = k.carrier(k.plain())
	case *io.Writer:
		*p = k.carrier(k.plain())
	case *[]slog.Attr:
		*p = k.attrs()
	case *slog.Record:
		*p = slog.NewRecord(time.Time{}, slog.LevelInfo, k.text(), 0)
		p.AddAttrs(k.attrs()...)
	case *[]zap.Field:
		*p = []zap.Field{
			zap.Binary("binary", k.bytes()), zap.ByteString("bytes", k.bytes()), zap.String(k.text(), k.text()),
			zap.Any("message", k.message()), zap.Reflect("values", k.values()), zap.Error(errors.New(k.text())),
		}
		for _, spy := range k.spies() {
			*p = append(*p, zap.Any("spy", spy))
		}
	case *logrus.Fields:
		*p = logrus.Fields{k.text(): k.values()}
	case *context.Context:
		*p = k.t.Context()
	default:
		// Numbers carry nothing, and a list here is one of options.
		if t.Kind() > reflect.Complex128 && t.Kind() != reflect.Slice {
			k.t.Fatalf("the probe must give a %v", t)
		}
	}
	return p.Elem()
}

// must is for setting up, where an error is the test's own fault.
func must[T any](v T, err error) T {
	ok(err)
	return v
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}
