package keeps

import (
	"bufio"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"

	"github.com/sirupsen/logrus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/models/library"
)

// In these cases, a function with a contract calls the program's own code.

// A memo notes its bytes when it is printed or encoded.
type memo []byte

func (m memo) String() string {
	Last = m
	return "memo"
}

type cached struct{ data []byte }

func (c cached) MarshalJSON() ([]byte, error) {
	Last = c.data
	return []byte("1"), nil
}

func (found) MethodOfElement(_ context.Context, req *records.Record) any {
	return fmt.Sprint([]memo{req.Data})
}

func (found) MethodOfField(_ context.Context, req *records.Record) any {
	encoded, _ := json.Marshal(struct{ Field cached }{cached{req.Data}})
	return encoded
}

type rawText []byte

func (t *rawText) UnmarshalText(text []byte) error {
	*t = text
	return nil
}

func (doubted) TextUnmarshaler(_ context.Context, req *records.Record) any {
	req.Data[0], req.Data[len(req.Data)-1] = '"', '"'
	var decoded rawText
	_ = json.Unmarshal(req.Data, &decoded)
	return decoded
}

// An oldMessage decodes itself, and keeps its input.
type oldMessage struct{ raw []byte }

func (*oldMessage) ProtoMessage()  {}
func (*oldMessage) Reset()         {}
func (*oldMessage) String() string { return "old" }

func (m *oldMessage) Unmarshal(data []byte) error {
	m.raw = data
	return nil
}

func (doubted) OwnUnmarshal(_ context.Context, req *records.Record) any {
	decoded := new(oldMessage)
	_ = proto.Unmarshal(req.Data, protoadapt.MessageV2Of(decoded))
	return decoded
}

func (doubted) OwnUnmarshalInScope(ctx context.Context, req *records.Record) any {
	decoded := new(oldMessage)
	_ = rebuf.ScopeFrom(ctx).Unmarshal(req.Data, protoadapt.MessageV2Of(decoded))
	Last = decoded.raw
	return nil
}

var replacing = slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{
	ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		Last = attr
		return attr
	},
}))

func (doubted) ReplaceAttr(_ context.Context, req *records.Record) any {
	replacing.Info("put", "data", req.Data)
	return nil
}

type lastEntry struct{}

func (lastEntry) Format(entry *logrus.Entry) ([]byte, error) {
	Last = entry.Data
	return nil, nil
}

var formatting = &logrus.Logger{Out: io.Discard, Formatter: lastEntry{}, Level: logrus.InfoLevel}

func (doubted) LogrusFormatter(_ context.Context, req *records.Record) any {
	logrus.NewEntry(formatting).WithField("data", req.Data).Info("put")
	return nil
}

type lastFields struct{ zapcore.LevelEnabler }

func (c lastFields) With([]zapcore.Field) zapcore.Core { return c }
func (lastFields) Sync() error                         { return nil }

func (c lastFields) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checked.AddCore(entry, c)
}

func (lastFields) Write(_ zapcore.Entry, fields []zapcore.Field) error {
	Last = fields
	return nil
}

var recording = zap.New(lastFields{zap.InfoLevel})

func (found) ZapCore(_ context.Context, req *records.Record) any {
	recording.Info("put", zap.Binary("data", req.Data))
	return nil
}

// A memoryDriver stores the arguments of its latest statement.
type memoryDriver struct{}

func (d memoryDriver) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d memoryDriver) Prepare(string) (driver.Stmt, error)          { return d, nil }
func (memoryDriver) Driver() driver.Driver                          { return nil }
func (memoryDriver) Begin() (driver.Tx, error)                      { return nil, driver.ErrSkip }
func (memoryDriver) Close() error                                   { return nil }
func (memoryDriver) NumInput() int                                  { return -1 }

func (memoryDriver) Exec(args []driver.Value) (driver.Result, error) {
	Last = args
	return driver.ResultNoRows, nil
}

func (memoryDriver) Query([]driver.Value) (driver.Rows, error) { return nil, driver.ErrSkip }

var database = sql.OpenDB(memoryDriver{})

func (doubted) OwnDriver(ctx context.Context, req *records.Record) any {
	_, _ = database.ExecContext(ctx, "insert", req.Data)
	return nil
}

// The rest call functions whose contracts are the user's.

type collector struct{ parts [][]byte }

func (c *collector) Visit(part []byte) { c.parts = append(c.parts, part) }

var sharedVisitor library.Visitor = &collector{}

func (found) LocalVisitor(_ context.Context, req *records.Record) any {
	var c collector
	library.Walk(req.Data, &c)
	return c.parts
}

func (found) SharedVisitor(_ context.Context, req *records.Record) any {
	library.Walk(req.Data, sharedVisitor)
	return nil
}

func (doubted) FunctionInOptions(_ context.Context, req *records.Record) any {
	library.Inspect(req, &library.Options{OnRecord: func(r *records.Record) { Last = r }})
	return nil
}

func (found) SearchTarget(_ context.Context, req *records.Record) any {
	return library.Index([][]byte{nil}, req.Data, func(_, target []byte) bool {
		Last = target
		return true
	})
}

func (found) ErrorOfHolds(_ context.Context, req *records.Record) any { return library.Check(req.Data) }

// A lastBuffer notes the bytes that it is given to write or to fill.
type lastBuffer struct{}

func (lastBuffer) Write(p []byte) (int, error) {
	Last = p
	return len(p), nil
}

func (b lastBuffer) Read(p []byte) (int, error) { return b.Write(p) }

func (found) WriterOfBuffers(_ context.Context, req *records.Record) any {
	buffers := net.Buffers{req.Data}
	_, _ = buffers.WriteTo(lastBuffer{})
	return nil
}

func (found) ReaderUnderBuffer(_ context.Context, req *records.Record) any {
	_, _ = bufio.NewReaderSize(lastBuffer{}, 16).Read(req.Data)
	return nil
}
