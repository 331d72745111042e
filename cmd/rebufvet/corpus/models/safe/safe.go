// Package safe has the cases that leave no part of their request reachable. Package models explains them.
package safe

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/models/library"
)

type cases struct{}

// Cases has the cases as its methods.
var Cases cases

// Errors and statuses

type dataError struct {
	data   []byte
	offset int
}

func (*dataError) Error() string { return "bad data" }

func (cases) ErrorThatIsNotWrapped(_ context.Context, req *records.Record) any {
	return fmt.Errorf("rejected: %v", &dataError{data: req.Data}) //nolint:errorlint // not wrapping it is the point
}

func (cases) FormattedErrors(_ context.Context, req *records.Record) any {
	return errors.Join(fmt.Errorf("bad %x", req.Data), status.Errorf(codes.Internal, "bad %v", req), errors.New(req.Text))
}

func (cases) NumberFromError(_ context.Context, req *records.Record) any {
	err := fmt.Errorf("put: %w", &dataError{req.Data, 7})
	var found *dataError
	if !errors.Is(err, io.EOF) && errors.As(err, &found) {
		return found.offset
	}
	return nil
}

func (cases) StatusDetails(_ context.Context, req *records.Record) any {
	detailed, err := status.New(codes.InvalidArgument, req.Text).WithDetails(req.Child, req)
	if err != nil {
		return err
	}
	return status.Convert(detailed.Err()).Proto()
}

// Messages and field masks

func (cases) Clones(_ context.Context, req *records.Record) any {
	return []proto.Message{proto.Clone(req), proto.CloneOf(req.Child)}
}

func (cases) Reset(_ context.Context, req *records.Record) any {
	reply := &records.Record{Data: req.Data}
	proto.Reset(reply)
	return reply
}

func (cases) JSON(_ context.Context, req *records.Record) any {
	return protojson.MarshalOptions{UseProtoNames: true}.Format(req) + string(req.ProtoReflect().Descriptor().Name())
}

func (cases) MaskOfRequest(_ context.Context, req *records.Record) any {
	mask, err := fieldmaskpb.New(req, "text")
	if err != nil || !mask.IsValid(req) {
		return err
	}
	return mask
}

func (cases) ReceivedMask(_ context.Context, mask *fieldmaskpb.FieldMask) any {
	mask.Normalize()
	if !mask.IsValid(new(records.Record)) || !slices.Contains(mask.GetPaths(), "text") {
		return nil
	}
	return []any{fieldmaskpb.Union(mask, &fieldmaskpb.FieldMask{}), strings.Join(mask.GetPaths(), ","), slices.Clone(mask.Paths)[0]}
}

// Logs and traces

// A taggingHandler adds an attribute to each record, as a handler that logs a trace's id does.
type taggingHandler struct{ slog.Handler }

func (h taggingHandler) Handle(ctx context.Context, record slog.Record) error {
	record.AddAttrs(slog.Any("trace", ctx.Value(key{})))
	return h.Handler.Handle(ctx, record)
}

var logger = slog.New(taggingHandler{slog.NewJSONHandler(io.Discard, &slog.HandlerOptions{
	ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			attr.Key = "at"
		}
		return attr
	},
})})

func (cases) Log(ctx context.Context, req *records.Record) any {
	logger.InfoContext(ctx, "put", "data", req.Data, slog.Any("request", req))
	return nil
}

func (cases) LogAttrs(ctx context.Context, req *records.Record) any {
	logger.LogAttrs(ctx, slog.LevelInfo, "put", slog.Group("request", slog.Any("child", req.Child), slog.Int("size", len(req.Data))))
	return nil
}

func (cases) LogWith(_ context.Context, req *records.Record) any {
	return logger.With("child", req.Child).WithGroup("put")
}

func (cases) DefaultLog(ctx context.Context, req *records.Record) any {
	slog.DebugContext(ctx, "put", "numbers", req.Numbers)
	return nil
}

var tracer = noop.NewTracerProvider().Tracer("records")

func (cases) Span(ctx context.Context, req *records.Record) any {
	ctx, span := tracer.Start(ctx, "put", trace.WithAttributes(attribute.String("text", req.Text)))
	defer span.End()
	attributes := []attribute.KeyValue{attribute.Int64Slice("numbers", req.Numbers), attribute.Stringer("child", req.Child)}
	span.SetAttributes(attributes...)
	span.RecordError(fmt.Errorf("bad %x", req.Data))
	return []any{ctx, attributes}
}

// Databases

// Each call fails. The tests of the contracts run these functions with drivers.
var database = sql.OpenDB(library.NoDatabase())

func (cases) Query(ctx context.Context, req *records.Record) any {
	rows, err := database.QueryContext(ctx, "select", req.Data)
	if err != nil {
		return err
	}
	defer rows.Close()
	var found [][]byte
	for rows.Next() {
		var data []byte
		if err := rows.Scan(&data); err != nil {
			return err
		}
		found = append(found, data)
	}
	return []any{found, rows.Err()}
}

func (cases) QueryRow(ctx context.Context, req *records.Record) any {
	reply := new(records.Record)
	err := database.QueryRowContext(ctx, "select", sql.Named("data", req.Data)).Scan(&reply.Data, &reply.Text)
	return []any{reply, err}
}

// Goroutines

func (cases) GroupResults(ctx context.Context, req *records.Record) any {
	parts := [][]byte{req.Data, req.Child.Data}
	sums := make([]*records.Record, len(parts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for i, part := range parts {
		group.Go(func() error {
			sum := sha256.Sum256(part)
			sums[i] = &records.Record{Data: sum[:]}
			return ctx.Err()
		})
	}
	return []any{group.Wait(), sums}
}

func (cases) GroupAppends(_ context.Context, req *records.Record) any {
	var mu sync.Mutex
	var copies []*records.Record
	byLength := map[int]*records.Record{}
	var group errgroup.Group
	for _, part := range [][]byte{req.Data, req.Child.Data} {
		group.Go(func() error {
			copied := &records.Record{Data: bytes.Clone(part)}
			mu.Lock()
			defer mu.Unlock()
			copies, byLength[len(part)] = append(copies, copied), copied
			return nil
		})
	}
	return []any{group.Wait(), copies, byLength}
}

var slots = semaphore.NewWeighted(1)

func (cases) Waits(ctx context.Context, req *records.Record) any {
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer slots.Release(1)
	ready, sum := sync.NewCond(new(sync.Mutex)), uint32(0)
	var group sync.WaitGroup
	group.Add(1)
	ready.L.Lock()
	go func() {
		defer group.Done()
		ready.L.Lock()
		defer ready.L.Unlock()
		sum = crc32.ChecksumIEEE(req.Data)
		ready.Signal()
	}()
	ready.Wait()
	ready.L.Unlock()
	group.Wait()
	runtime.KeepAlive(req)
	return sum
}

// Contexts, containers and strings

type key struct{}

func (cases) ContextOfText(ctx context.Context, req *records.Record) any {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, key{}, req.Text), time.Hour)
	defer cancel()
	return ctx
}

var defaults = map[string][]byte{"kind": []byte("record")}

func (cases) ClonedMap(_ context.Context, req *records.Record) any {
	fields := maps.Clone(defaults)
	fields["data"] = req.Data
	return fmt.Sprint(fields)
}

func (cases) Strings(_ context.Context, req *records.Record) any {
	const name = "/Records/Put"
	if !strings.HasPrefix(name, "/") || !strings.HasSuffix(name, "Put") || !strings.Contains(name, "Records") {
		return req
	}
	return bytes.Repeat(req.Data, 2)
}

// A contract of the user's

type summer struct{ sum uint32 }

func (s *summer) Visit(part []byte) { s.sum += crc32.ChecksumIEEE(part) }

func (cases) Visitor(_ context.Context, req *records.Record) any {
	s := new(summer)
	library.Walk(req.Data, s)
	return s
}
