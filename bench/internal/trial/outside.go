package trial

import (
	"bytes"
	"context"
	"errors"

	"google.golang.org/grpc/encoding"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/bench/internal/shapes"
	"github.com/rebuf/rebuf/rebufproto"
)

// This file has the workloads on protobuf messages outside gRPC's codec.

// A toolkit is a contender's calls for those. A nil one sits out what needs it.
type toolkit struct {
	marshal   func(proto.Message) ([]byte, error)
	unmarshal func(*rebuf.Scope, []byte, proto.Message) error
	clone     func(*rebuf.Scope, proto.Message) proto.Message
	// recycler returns the source of scopes and of the codec, which is nil for stock's.
	recycler func() *rebuf.Recycler
}

var (
	stockToolkit = toolkit{
		marshal:   proto.MarshalOptions{Deterministic: true}.Marshal,
		unmarshal: func(_ *rebuf.Scope, data []byte, m proto.Message) error { return proto.Unmarshal(data, m) },
		clone:     func(_ *rebuf.Scope, m proto.Message) proto.Message { return proto.Clone(m) },
		recycler:  noRecycler,
	}
	exactToolkit = toolkit{
		marshal:   rebufproto.MarshalOptions{Deterministic: true}.Marshal,
		unmarshal: func(_ *rebuf.Scope, data []byte, m proto.Message) error { return rebufproto.Unmarshal(data, m) },
		recycler:  noRecycler,
	}
	scopedToolkit = toolkit{
		unmarshal: (*rebuf.Scope).Unmarshal,
		clone:     rebuf.CloneIn[proto.Message],
		recycler:  func() *rebuf.Recycler { return rebuf.New() },
	}
)

func (k toolkit) supports(w Workload, s shapes.Shape) bool {
	switch w {
	case Marshal:
		return k.marshal != nil
	case Unmarshal:
		return k.unmarshal != nil
	case Build:
		return k.clone != nil && s.Build != nil
	}
	return k.clone != nil
}

// operations returns the job's work, having checked each result once.
func (k toolkit) operations(ctx context.Context, job coding) (operations []func() error, _ error) {
	r := k.recycler()
	if job.workload == Unmarshal {
		all := k.unmarshalling(ctx, r, job)
		return []func() error{func() error { return all(false) }}, all(true)
	}
	for _, s := range job.specimens {
		one := func(checks bool) error {
			_, scope := r.NewScope(ctx)
			defer scope.Close()
			return k.work(job, s, scope, r.Codec(), checks)
		}
		if job.workload == Marshal {
			one = func(checks bool) error { return k.work(job, s, nil, nil, checks) }
		}
		if err := one(true); err != nil {
			return nil, err
		}
		operations = append(operations, func() error { return one(false) })
	}
	return operations, nil
}

func (k toolkit) work(job coding, s specimen, scope *rebuf.Scope, codec encoding.CodecV2, checks bool) error {
	switch job.workload {
	case Marshal:
		data, err := k.marshal(s.message)
		if checks {
			if want, _ := stockToolkit.marshal(s.message); !bytes.Equal(data, want) {
				return errWrongMessage
			}
		}
		return err
	case Build:
		pieces, err := codec.Marshal(job.shape.Build(scope, s.message))
		defer pieces.Free()
		if checks {
			return errors.Join(err, s.check(pieces.Materialize()))
		}
		return err
	}
	if copied := k.clone(scope, s.message); checks && !proto.Equal(copied, s.message) {
		return errWrongMessage
	}
	return nil
}

// unmarshalling returns a function that decodes all of the job's messages in one scope, and holds
// them until it has.
func (k toolkit) unmarshalling(ctx context.Context, r *rebuf.Recycler, job coding) func(checks bool) error {
	blank, decoded := job.blank(), make([]proto.Message, len(job.specimens))
	var encodings [][]byte
	for _, s := range job.specimens {
		encodings = append(encodings, s.pieces.Materialize())
	}
	return func(checks bool) error {
		_, scope := r.NewScope(ctx)
		defer scope.Close()
		defer clear(decoded)
		for i, data := range encodings {
			decoded[i] = blank()
			if err := k.unmarshal(scope, data, decoded[i]); err != nil {
				return err
			}
		}
		for i := 0; checks && i < len(decoded); i++ {
			if !proto.Equal(decoded[i], job.specimens[i].message) {
				return errWrongMessage
			}
		}
		return nil
	}
}
