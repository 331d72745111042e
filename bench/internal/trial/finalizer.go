package trial

import (
	"context"
	"runtime"
	"sync"

	"github.com/rebuf/rebuf/bench/internal/benchpb"
)

// finalizerStyle is plainStyle with a known trick for unary responses: a finalizer
// on the message returns it to a pool, payload and all. That would corrupt a
// payload that outlived its message; none does here.
type finalizerStyle struct {
	plainStyle
	responses sync.Pool
}

func (f *finalizerStyle) respond(_ context.Context, s stamp, d draft) message {
	msg, ok := f.responses.Get().(*benchpb.Message)
	if !ok {
		msg = new(benchpb.Message)
	}
	runtime.SetFinalizer(msg, f.recycle)
	return fill(msg, s, resize(msg.Payload, d.size()), d)
}

func (f *finalizerStyle) recycle(msg *benchpb.Message) { f.responses.Put(msg) }
