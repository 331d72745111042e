package trial

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/bench/internal/shapes"
	"github.com/rebuf/rebuf/internal/testutil"
)

// A specimen is one message of a shape, in each form that a coder might want.
type specimen struct {
	message proto.Message
	pieces  mem.BufferSlice
}

// A coder returns a workload's operation on a specimen, having checked its result once.
type coder func(Workload, specimen) (operation func() error, err error)

var errWrongMessage = errors.New("the message differs from the original")

func stockCoder() coder { return codecCoder(encoding.GetCodecV2("proto")) }

func noRulesCoder() coder { return codecCoder(rebuf.New().Codec()) }

func codecCoder(codec encoding.CodecV2) coder {
	return func(workload Workload, s specimen) (func() error, error) {
		messageType := s.message.ProtoReflect().Type()
		pieces, err := codec.Marshal(s.message)
		defer pieces.Free()
		got := messageType.New().Interface()
		if err := errors.Join(err, codec.Unmarshal(pieces, got)); err != nil || !proto.Equal(got, s.message) {
			return nil, errors.Join(errWrongMessage, err)
		}
		if workload == Encode {
			return func() error {
				pieces, err := codec.Marshal(s.message)
				pieces.Free()
				return err
			}, nil
		}
		return func() error { return codec.Unmarshal(s.pieces, messageType.New().Interface()) }, nil
	}
}

func specimensOf(name string) ([]specimen, error) {
	shape, err := shapes.Find(name)
	if err != nil {
		return nil, err
	}
	var specimens []specimen
	for _, m := range shape.Make() {
		data, err := proto.Marshal(m)
		if err != nil {
			return nil, err
		}
		s := specimen{m, testutil.Frames(data)}
		if shape.OnePiece {
			s.pieces = mem.BufferSlice{mem.SliceBuffer(data)}
		}
		specimens = append(specimens, s)
	}
	return specimens, nil
}

// runCoding has one goroutine encode or decode a shape's messages in turn.
func runCoding(ctx context.Context, spec Spec, prepare coder) (Sample, error) {
	specimens, err := specimensOf(spec.Shape)
	if err != nil {
		return Sample{}, err
	}
	// A batch is long enough that counting it costs nothing to speak of.
	const batchBytes = 64 << 10
	var batch []func() error
	bytes := 0
	for bytes < batchBytes {
		for _, s := range specimens {
			operation, err := prepare(spec.Workload, s)
			if err != nil {
				return Sample{}, err
			}
			batch = append(batch, operation)
			bytes += s.pieces.Len()
		}
	}

	var worker sync.WaitGroup
	defer worker.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	m := newMeter()
	worker.Go(func() {
		for ctx.Err() == nil {
			start := time.Now()
			for _, operation := range batch {
				if err := operation(); err != nil {
					cancel(err)
				}
			}
			m.record(time.Since(start)/time.Duration(len(batch)), int64(bytes))
		}
	})
	sample, err := m.measureWarm(ctx, spec)
	sample.Operations *= int64(len(batch))
	return sample, err
}
