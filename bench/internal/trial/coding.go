package trial

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/bench/internal/reading"
	"github.com/rebuf/rebuf/bench/internal/shapes"
	"github.com/rebuf/rebuf/internal/testutil"
)

// A specimen is one message of a shape, and its encoding as it would arrive.
type specimen struct {
	message proto.Message
	pieces  mem.BufferSlice
}

// A coder is a contender's way to decode and encode one shape.
type coder struct {
	// decode shows the message to use, which does not keep it.
	decode func(pieces mem.BufferSlice, use func(proto.Message)) error
	// encode takes a message of the same type as blank's. Both are nil if it cannot encode.
	encode func(proto.Message) (mem.BufferSlice, error)
	blank  func() proto.Message
}

// A coding is what a coder is made for.
type coding struct {
	workload  Workload
	shape     shapes.Shape
	specimens []specimen
}

func newCoding(c Case) (coding, error) {
	shape, err := shapes.Find(c.Shape)
	if err != nil {
		return coding{}, err
	}
	job := coding{workload: c.Workload, shape: shape}
	for _, m := range shape.Make() {
		data, err := proto.Marshal(m)
		if err != nil {
			return coding{}, err
		}
		s := specimen{m, testutil.Frames(data)}
		if shape.OnePiece {
			s.pieces = mem.BufferSlice{mem.SliceBuffer(data)}
		}
		job.specimens = append(job.specimens, s)
	}
	return job, nil
}

// blank returns a maker of the shape's messages. Where reading needs that, it makes their twins.
func (c coding) blank() func() proto.Message {
	example := c.specimens[0].message
	if c.workload == Read && reading.Reader(example) == nil {
		example = c.shape.Twin()
	}
	messageType := example.ProtoReflect().Type()
	return func() proto.Message { return messageType.New().Interface() }
}

var errWrongMessage = errors.New("the message differs from the original")

// operation returns the workload's work on a specimen, having checked its result once.
func (c coder) operation(workload Workload, s specimen) (func() error, error) {
	if workload == Encode {
		return c.encoding(s)
	}
	read := func(m proto.Message) uint64 { return reading.Reflecting(m.ProtoReflect()) }
	var again []byte
	var encodeErr error
	err := c.decode(s.pieces, func(m proto.Message) {
		again, encodeErr = proto.Marshal(m)
		if reader := reading.Reader(m); reader != nil {
			read = reader
		}
	})
	if err := errors.Join(err, encodeErr, s.check(again)); err != nil {
		return nil, err
	}
	if workload == Decode {
		return func() error { return c.decode(s.pieces, func(proto.Message) {}) }, nil
	}
	want, got := reading.Reflecting(s.message.ProtoReflect()), uint64(0)
	use := func(m proto.Message) { got = read(m) }
	return func() error {
		if err := c.decode(s.pieces, use); err != nil || got != want {
			return errors.Join(errWrongMessage, err)
		}
		return nil
	}, nil
}

func (c coder) encoding(s specimen) (func() error, error) {
	m := c.blank()
	if err := proto.Unmarshal(s.pieces.Materialize(), m); err != nil {
		return nil, err
	}
	pieces, err := c.encode(m)
	defer pieces.Free()
	return func() error {
		pieces, err := c.encode(m)
		pieces.Free()
		return err
	}, errors.Join(err, s.check(pieces.Materialize()))
}

// check returns an error unless data encodes the specimen.
func (s specimen) check(data []byte) error {
	got := s.message.ProtoReflect().New().Interface()
	if err := proto.Unmarshal(data, got); err != nil || !proto.Equal(got, s.message) {
		return errors.Join(errWrongMessage, err)
	}
	return nil
}

func (c coder) operations(job coding) (operations []func() error, _ error) {
	for _, s := range job.specimens {
		operation, err := c.operation(job.workload, s)
		if err != nil {
			return nil, err
		}
		operations = append(operations, operation)
	}
	return operations, nil
}

// runCoding has one goroutine work on a shape's messages in turn.
func runCoding(ctx context.Context, spec Spec, entrant contender) (Sample, error) {
	job, err := newCoding(spec.Case)
	if err != nil {
		return Sample{}, err
	}
	var operations []func() error
	if spec.Workload.outsideGRPC() {
		operations, err = entrant.toolkit.operations(ctx, job)
	} else {
		operations, err = entrant.coder(job).operations(job)
	}
	if err != nil {
		return Sample{}, err
	}
	bytes := 0
	for _, s := range job.specimens {
		bytes += s.pieces.Len()
	}
	// Small messages are counted in batches, so that counting costs nothing to speak of.
	const batchBytes = 64 << 10
	average := bytes / len(operations)
	batch := 1 + batchBytes/average

	var worker sync.WaitGroup
	defer worker.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	m := newMeter()
	worker.Go(func() {
		for next := 0; ctx.Err() == nil; {
			start := time.Now()
			for range batch {
				if err := operations[next](); err != nil {
					cancel(err)
				}
				if next++; next == len(operations) {
					next = 0
				}
			}
			m.record(time.Since(start)/time.Duration(batch), int64(batch*average))
		}
	})
	sample, err := m.measureWarm(ctx, spec)
	sample.Operations *= int64(batch)
	return sample, err
}
