// Package keeps has the cases that leave a part of their request reachable. Package models explains them.
package keeps

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
)

type (
	found   struct{}
	doubted struct{}
)

var (
	// Found has as its methods the cases in which the analysis finds the fault.
	Found found
	// Doubted has those in which it cannot follow the memory, and says so.
	Doubted doubted
)

// Last is where a case's callbacks leave what they are given.
var Last any

// Errors

type dataError struct{ data []byte }

func (*dataError) Error() string { return "bad data" }

type outerError struct{ inner error }

func (*outerError) Error() string   { return "outer" }
func (e *outerError) Unwrap() error { return e.inner }

// A lazyError makes the error that it wraps when it is asked for it.
type lazyError struct{ data []byte }

func (*lazyError) Error() string   { return "lazy" }
func (e *lazyError) Unwrap() error { return &dataError{e.data} }

// A matchedError notes that it has been compared.
type matchedError struct{ data []byte }

func (*matchedError) Error() string { return "matched" }

func (e *matchedError) Is(error) bool {
	Last = e.data
	return false
}

func text(data []byte) string { return unsafe.String(&data[0], len(data)) }

func dataIn(err error) any {
	var target *dataError
	if errors.As(err, &target) {
		return target.data
	}
	return nil
}

func (found) NewError(_ context.Context, req *records.Record) any { return errors.New(text(req.Data)) }

func (found) StatusError(_ context.Context, req *records.Record) any {
	return status.Error(codes.Internal, text(req.Data))
}

func (found) WrappedError(_ context.Context, req *records.Record) any {
	return fmt.Errorf("put: %w", &dataError{req.Data})
}

func (found) ErrorFilledAfterWrapping(_ context.Context, req *records.Record) any {
	inner := &dataError{}
	err := fmt.Errorf("put: %w", inner)
	inner.data = req.Data
	return err
}

func (found) AsThroughWrappers(_ context.Context, req *records.Record) any {
	return dataIn(errors.Join(context.Canceled, fmt.Errorf("put: %w", &outerError{&dataError{req.Data}})))
}

func (found) AsInterface(_ context.Context, req *records.Record) any {
	var target interface{ Unwrap() error }
	errors.As(fmt.Errorf("put: %w", &dataError{req.Data}), &target)
	return target
}

func (doubted) AsThroughOwnUnwrap(_ context.Context, req *records.Record) any {
	return dataIn(&lazyError{req.Data})
}

func (found) IsMethod(_ context.Context, req *records.Record) any {
	return errors.Is(&matchedError{req.Data}, context.Canceled)
}

// Contexts

type key struct{}

// A requestContext has a payload as its value.
type requestContext struct {
	context.Context
	data []byte
}

func (c *requestContext) Value(k any) any {
	if k == (key{}) {
		return c.data
	}
	return c.Context.Value(k)
}

func (found) ValueThroughDerivedContexts(ctx context.Context, req *records.Record) any {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, key{}, req.Data))
	defer cancel()
	ctx, stop := context.WithTimeout(ctx, time.Hour)
	defer stop()
	ctx, end := context.WithDeadline(ctx, time.Now().Add(time.Hour))
	defer end()
	_, ctx = errgroup.WithContext(ctx)
	return context.WithoutCancel(ctx).Value(key{}).([]byte)
}

func (found) KeyOfContext(_ context.Context, req *records.Record) any {
	return context.WithValue(context.TODO(), req.Child, true)
}

func (doubted) ValueOfOwnContext(ctx context.Context, req *records.Record) any {
	data, _ := context.WithoutCancel(&requestContext{ctx, req.Data}).Value(key{}).([]byte)
	return data
}

func (doubted) CancelCause(_ context.Context, req *records.Record) any {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(&dataError{req.Data})
	return context.Cause(ctx)
}

func (doubted) TimeoutCause(ctx context.Context, req *records.Record) any {
	ctx, cancel := context.WithTimeoutCause(ctx, -time.Second, &dataError{req.Data})
	defer cancel()
	return context.Cause(ctx)
}

func (doubted) DeadlineCause(ctx context.Context, req *records.Record) any {
	ctx, cancel := context.WithDeadlineCause(ctx, time.Unix(1, 0), &dataError{req.Data})
	defer cancel()
	return context.Cause(ctx)
}

// Goroutines

func (found) AfterContext(ctx context.Context, req *records.Record) any {
	return context.AfterFunc(ctx, func() { bytes.Count(req.Data, nil) })
}

func (found) AfterTime(_ context.Context, req *records.Record) any {
	return time.AfterFunc(time.Hour, func() { bytes.Count(req.Data, nil) })
}

func (found) GroupError(_ context.Context, req *records.Record) any {
	var group errgroup.Group
	group.TryGo(func() error { return fmt.Errorf("put: %w", &dataError{req.Data}) })
	return dataIn(group.Wait())
}

func (found) ErrorOfGroupWithContext(ctx context.Context, req *records.Record) any {
	group, _ := errgroup.WithContext(ctx)
	group.Go(func() error { return &dataError{req.Data} })
	return dataIn(group.Wait())
}

func (found) GroupResults(_ context.Context, req *records.Record) any {
	results := make([]*records.Record, 2)
	var group errgroup.Group
	for i := range results {
		group.Go(func() error {
			results[i] = &records.Record{Data: req.Data[i:]}
			return nil
		})
	}
	_ = group.Wait()
	return results
}

func (found) GroupAppends(_ context.Context, req *records.Record) any {
	var mu sync.Mutex
	var results []*records.Record
	var group sync.WaitGroup
	for i := range 2 {
		group.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			results = append(results, &records.Record{Data: req.Data[i:]})
		})
	}
	group.Wait()
	return results
}

// Containers

func (found) ClonedMap(_ context.Context, req *records.Record) any {
	original := map[string][]byte{"data": req.Data}
	copied := maps.Clone(original)
	clear(original)
	return copied
}

func (found) CopiedContainers(_ context.Context, req *records.Record) any {
	copied := map[int][]byte{}
	maps.Copy(copied, maps.Collect(slices.All(slices.Concat(slices.Clone([][]byte{req.Data})))))
	return slices.Insert(slices.Collect(maps.Values(copied)), 0, nil)
}

func (found) SetThroughAppended(_ context.Context, req *records.Record) any {
	list := make([][]byte, 1, 2)
	longer := append(list, nil) //nolint:gocritic // the two share an array
	longer[0] = req.Data
	return list
}

func (found) SetAfterAppend(_ context.Context, req *records.Record) any {
	list := make([][]byte, 1, 2)
	longer := append(list, nil) //nolint:gocritic // the two share an array
	list[0] = req.Data
	return longer
}

func (found) GrownBytes(_ context.Context, req *records.Record) any {
	return slices.Grow(req.Data[:8], 8)
}

func (found) SetThroughGrown(_ context.Context, req *records.Record) any {
	list := make([][]byte, 1, 2)
	slices.Grow(list, 1)[0] = req.Data
	return list
}

func (found) LogRecord(_ context.Context, req *records.Record) any {
	record := slog.NewRecord(time.Now(), slog.LevelInfo, "put", 0)
	record.Add("a", 1, "b", 2, "c", 3, "d", 4, "e", 5, "data", req.Data)
	return record.Clone()
}

func (found) JoinedFields(_ context.Context, req *records.Record) any {
	return logging.Fields{"text", req.Text}.AppendUnique(logging.Fields{"data", req.Data}).WithUnique(nil)
}

var table sync.Map

func (doubted) OtherKeyDeleted(_ context.Context, req *records.Record) any {
	table.Store(1, req.Data)
	table.Delete(2)
	table.LoadAndDelete(3)
	return nil
}

func (found) Match(_ context.Context, req *records.Record) any {
	return regexp.MustCompile("1+").FindSubmatch(req.Data)[0]
}

func (found) DecodedIntoEmptyList(_ context.Context, req *records.Record) any {
	tags := make([]string, 0, 4)
	if json.Unmarshal([]byte(`["hot"]`), &tags) == nil && len(tags) > 0 {
		return req.Data
	}
	return nil
}

func (found) DecodedToNil(_ context.Context, req *records.Record) any {
	settings := struct{ Limits *struct{ Name string } }{&struct{ Name string }{}}
	if json.Unmarshal([]byte(`{"Limits": null}`), &settings) == nil && settings.Limits == nil {
		return req.Data
	}
	return nil
}

func (found) DecodedOverDefault(_ context.Context, req *records.Record) any {
	settings := map[string]any{"mode": "plain"}
	if json.Unmarshal([]byte(`{"cache": true}`), &settings) != nil {
		return nil
	}
	if isOn, _ := settings["cache"].(bool); isOn {
		return req.Data
	}
	return nil
}

func (found) MergedOverOneof(_ context.Context, req *records.Record) any {
	setting := &structpb.Value{Kind: &structpb.Value_StringValue{StringValue: "plain"}}
	proto.Merge(setting, structpb.NewBoolValue(true))
	if _, isFlag := setting.Kind.(*structpb.Value_BoolValue); isFlag {
		return req.Data
	}
	return nil
}

// Messages

func (found) ResetOther(_ context.Context, req *records.Record) any {
	first, second := &records.Record{Data: req.Data}, &records.Record{Data: req.Data}
	proto.Reset(first)
	return second
}

func (found) Adapted(_ context.Context, req *records.Record) any {
	return protoadapt.MessageV2Of(req).(*records.Record).Data
}

func (doubted) MaskPaths(_ context.Context, mask *fieldmaskpb.FieldMask) any {
	mask.Normalize()
	return mask.GetPaths()
}

func setFirst(list [][]byte, data []byte) { list[0] = data }

func (found) AppendedListSetByHelper(_ context.Context, req *records.Record) any {
	list := make([][]byte, 1, 2)
	setFirst(append(list, nil), req.Data)
	return list
}
