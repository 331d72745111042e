package contracts

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/sirupsen/logrus"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"
)

// A spy stands for the user's code that a function calls. It keeps all that it is given, under the name of the
// way in which it was called. The check then forgets what came by a way that the contract declares, so anything
// else is left reachable, and fails it.

// note keeps values that came by the named way.
func (k *kit) note(way string, values ...any) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.spied == nil {
		k.spied = map[string][]any{}
	}
	k.spied[way] = append(k.spied[way], values...)
}

func (k *kit) forget(ways ...string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, way := range ways {
		clear(k.spied[way])
		delete(k.spied, way)
	}
}

// A spy holds a payload, and keeps it when one of its methods is called.
type spy struct{ tell func(method string) }

func (k *kit) spy() *spy {
	data := k.lend([]byte("a spy's payload"))
	return &spy{func(method string) { k.note(method, data) }}
}

func (s *spy) text(method string) string {
	s.tell(method)
	return "spy"
}

func (s *spy) fine(method string) error {
	s.tell(method)
	return nil
}

func (s *spy) encoded(method string) ([]byte, error) { return []byte("1"), s.fine(method) }

// Each method has a type of its own, since a function calls only the first that it finds.
type (
	stringer        struct{ *spy }
	goStringer      struct{ *spy }
	formatter       struct{ *spy }
	spyError        struct{ *spy }
	logValuer       struct{ *spy }
	jsonMarshaler   struct{ *spy }
	textMarshaler   struct{ *spy }
	textAppender    struct{ *spy }
	binaryMarshaler struct{ *spy }
	objectMarshaler struct{ *spy }
	arrayMarshaler  struct{ *spy }
	zeroer          struct{ *spy }
	valuer          struct{ *spy }
	closer          struct{ *spy }
)

func (s stringer) String() string                          { return s.text("String") }
func (s goStringer) GoString() string                      { return s.text("GoString") }
func (s formatter) Format(fmt.State, rune)                 { s.tell("Format") }
func (s spyError) Error() string                           { return s.text("Error") }
func (s spyError) Unwrap() error                           { return s.fine("Unwrap") }
func (s spyError) Cause() error                            { return s.fine("Cause") }
func (s spyError) Errors() []error                         { return []error{s.fine("Errors")} }
func (s logValuer) LogValue() slog.Value                   { return slog.StringValue(s.text("LogValue")) }
func (s jsonMarshaler) MarshalJSON() ([]byte, error)       { return s.encoded("MarshalJSON") }
func (s textMarshaler) MarshalText() ([]byte, error)       { return s.encoded("MarshalText") }
func (s textAppender) AppendText(b []byte) ([]byte, error) { return b, s.fine("AppendText") }
func (s binaryMarshaler) MarshalBinary() ([]byte, error)   { return s.encoded("MarshalBinary") }
func (s objectMarshaler) MarshalLogObject(zapcore.ObjectEncoder) error {
	return s.fine("MarshalLogObject")
}
func (s arrayMarshaler) MarshalLogArray(zapcore.ArrayEncoder) error { return s.fine("MarshalLogArray") }
func (s zeroer) IsZero() bool                                       { return s.fine("IsZero") == nil }
func (s closer) Close() error                                       { return s.fine("Close") }
func (s closer) WriteTo(io.Writer) (int64, error)                   { return 0, s.fine("WriteTo") }

func (k *kit) spies() list {
	s := k.spy()
	omitted := struct {
		Field zeroer `json:",omitzero"`
	}{zeroer{s}}
	return list{
		stringer{s}, goStringer{s}, formatter{s}, spyError{s}, logValuer{s}, jsonMarshaler{s}, textMarshaler{s}, textAppender{s},
		binaryMarshaler{s}, objectMarshaler{s}, arrayMarshaler{s}, valuer{s}, closer{s}, omitted,
	}
}

// These are hooks, which are given a function's arguments.
type (
	jsonUnmarshaler struct{ k *kit }
	textUnmarshaler struct{ k *kit }
	logrusHook      struct{ k *kit }
	logrusFormatter struct{ k *kit }
	slogHandler     struct{ k *kit }
	zapCore         struct {
		zapcore.Core
		k *kit
	}
	zapEncoder struct {
		zapcore.Encoder
		k *kit
	}
)

func (u *jsonUnmarshaler) UnmarshalJSON(data []byte) error {
	u.k.note("encoding/json.Unmarshaler", data)
	return nil
}

func (u *textUnmarshaler) UnmarshalText(data []byte) error {
	u.k.note("encoding.TextUnmarshaler", data)
	return nil
}

func slogOptions(k *kit) *slog.HandlerOptions {
	return &slog.HandlerOptions{ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		k.note("log/slog.HandlerOptions", attr)
		return attr
	}}
}

func slogHandlers(k *kit) slog.Handler {
	return slog.NewMultiHandler(
		slog.NewTextHandler(k, slogOptions(k)), slog.NewJSONHandler(k, nil), slog.DiscardHandler, slogHandler{k},
	)
}

func (slogHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h slogHandler) WithGroup(string) slog.Handler          { return h }

func (h slogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.k.note("log/slog.Handler", attrs)
	return h
}

func (h slogHandler) Handle(_ context.Context, record slog.Record) error {
	h.k.note("log/slog.Handler", record)
	return nil
}

func (logrusHook) Levels() []logrus.Level { return logrus.AllLevels }

func (h logrusHook) Fire(entry *logrus.Entry) error {
	h.k.note("github.com/sirupsen/logrus.Hook", entry)
	return nil
}

func (f logrusFormatter) Format(entry *logrus.Entry) ([]byte, error) {
	f.k.note("github.com/sirupsen/logrus.Formatter", entry)
	return new(logrus.TextFormatter).Format(entry)
}

func (zapCore) Enabled(zapcore.Level) bool { return true }

func (c zapCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(entry, c).After(entry, c)
}

func (c zapCore) With(fields []zapcore.Field) zapcore.Core {
	c.k.note("go.uber.org/zap/zapcore.Core", fields)
	return c
}

func (c zapCore) Write(_ zapcore.Entry, fields []zapcore.Field) error {
	c.k.note("go.uber.org/zap/zapcore.Core", fields)
	return nil
}

func (c zapCore) OnWrite(_ *zapcore.CheckedEntry, fields []zapcore.Field) {
	c.k.note("go.uber.org/zap/zapcore.CheckWriteHook", fields)
}

func (e zapEncoder) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	e.k.note("go.uber.org/zap/zapcore.Encoder", fields)
	return e.Encoder.EncodeEntry(entry, fields)
}
