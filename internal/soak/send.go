package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebufproto"
)

// An endpoint is the client's or the server's side of one call. One goroutine may
// send while another receives. What it finds wrong fails the run directly, since
// an error returned through gRPC could be lost to a fault.
type endpoint struct {
	*site
	plan  *plan
	ctx   context.Context
	scope *rebuf.Scope // may be nil
	side  string

	// The receiving goroutine owns the rest.
	incoming    []message
	received    int
	latest      []byte         // valid until the next successful Recv
	latestParts []*testpb.Blob // likewise
	loans       []keepsake     // a client's, until the call is over
}

func (e *endpoint) report(err error) { e.fail(fmt.Errorf("%v, on the %s: %w", e.plan, e.side, err)) }

// blob returns a message with the call's parts. Some calls build that in their scope.
func (e *endpoint) blob(data []byte) *testpb.Blob {
	blob := &testpb.Blob{Id: e.plan.number, Parts: e.planner.parts(e.plan.number)}
	switch e.plan.number % 5 {
	case 0:
		blob = rebuf.CloneIn(e.scope, blob)
	case 1:
		built := rebuf.NewIn[testpb.Blob](e.scope)
		built.Id, built.Parts = blob.GetId(), rebuf.MakeIn[*testpb.Blob](e.scope, len(blob.GetParts()))
		for i, part := range blob.GetParts() {
			built.Parts[i] = e.decodeInScope(part)
		}
		blob = built
	}
	blob.Data = data
	return blob
}

func (e *endpoint) decodeInScope(part *testpb.Blob) *testpb.Blob {
	decoded := rebuf.NewIn[testpb.Blob](e.scope)
	encoded, err := rebufproto.Marshal(part)
	if err := errors.Join(err, e.scope.Unmarshal(encoded, decoded)); err != nil {
		e.report(err)
	}
	return decoded
}

// sendAll calls send with each message, whose payload is valid until it returns.
// For an echo, send fills the payload in.
func (e *endpoint) sendAll(messages []message, send func(int, *testpb.Blob) error) error {
	if messages[0].source == fromChunks {
		return e.sendChunks(messages, send)
	}
	for i, m := range messages {
		data, release := e.produce(m)
		err := e.sendOne(i, m, data, send)
		release()
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *endpoint) sendChunks(messages []message, send func(int, *testpb.Blob) error) error {
	var parts []io.Reader
	for _, m := range messages {
		parts = append(parts, bytes.NewReader(m.content))
	}
	i := 0
	for chunk, err := range e.recycler.Chunks(io.MultiReader(parts...), len(messages[0].content)) {
		if err == nil {
			e.tally.sources[fromChunks].Add(1)
			err = e.sendOne(i, messages[i], chunk, send)
		}
		if err != nil {
			return err
		}
		i++
	}
	return nil
}

func (e *endpoint) sendOne(i int, m message, data []byte, send func(int, *testpb.Blob) error) error {
	blob := e.blob(data)
	err := send(i, blob)
	if m.source != fromRequest || err == nil {
		e.verify("a payload just sent from "+sources[m.source].name, blob.GetData(), m.content)
	}
	return err
}

// respond returns a unary handler's response, which nothing can release afterwards.
func (e *endpoint) respond(m message) *testpb.Blob {
	m.held = true
	data, release := e.produce(m)
	if m.source == fromBackend {
		release() // Close passes the reply to the handler's scope
	}
	response := e.blob(data)
	if m.source == fromRequest {
		response.Data, response.Parts = e.latest, e.latestParts
	}
	e.verify("a response from "+sources[m.source].name, response.GetData(), m.content)
	return response
}

// produce returns a copy of m's content, valid until release or the scope's end.
func (e *endpoint) produce(m message) (data []byte, release func()) {
	e.tally.sources[m.source].Add(1)
	release = func() {}
	switch m.source {
	case fromRequest:
	case fromPlain:
		data = bytes.Clone(m.content)
		release = func() { scribble(data) }
	case fromMake:
		data = e.fill(e.recycler.Make(len(m.content)), m.content)
		if m.kept {
			e.keep(data, m.content)
		}
	case fromAlloc:
		data = e.fill(e.scope.Alloc(len(m.content)), m.content)
	case fromMakeIn:
		data = e.fill(rebuf.MakeIn[byte](e.scope, len(m.content)), m.content)
	case fromBackend:
		return e.fetch(m)
	default:
		buf := e.buffer(m)
		if !m.held {
			return buf.Freeze(), buf.Release
		}
		e.tally.holds.Add(1)
		data = e.scope.Hold(buf)
	}
	return data, release
}

// margin is the room left around a payload that is a part of its Buffer.
const margin = 37

// buffer returns a Buffer with m's content, which the caller releases.
func (e *endpoint) buffer(m message) rebuf.Buffer {
	n := len(m.content)
	switch m.source {
	case fromSlice:
		whole := e.recycler.NewBuffer(n + 2*margin)
		defer whole.Release()
		e.fill(whole.Bytes()[margin:], m.content)
		return whole.Slice(margin, margin+n)
	case fromSplit:
		head := e.recycler.NewBuffer(margin + n)
		defer head.Release()
		e.fill(head.Bytes()[margin:], m.content)
		return head.Split(margin)
	case fromReadAll:
		buf, err := e.recycler.ReadAll(bytes.NewReader(m.content), n/3)
		if err != nil {
			e.report(err)
		}
		return buf
	case fromWrap:
		return e.wrap(bytes.Clone(m.content))
	case fromWrapSlice:
		whole := e.wrap(append(make([]byte, margin, margin+n), m.content...))
		defer whole.Release()
		return whole.Slice(margin, margin+n)
	}
	buf := e.recycler.NewBuffer(n)
	e.fill(buf.Bytes(), m.content)
	return buf
}

// fill copies content into fresh memory, which must show no earlier bytes.
func (e *endpoint) fill(fresh, content []byte) []byte {
	if bytes.Count(fresh[:cap(fresh)], []byte{0}) != cap(fresh) {
		e.report(fmt.Errorf("%d fresh bytes are not all zero", cap(fresh)))
	}
	copy(fresh, content)
	return fresh
}

// wrap's callback ruins the memory, so that one that runs early shows as wrong
// bytes. It must not refer to the endpoint, whose scope leads to the call.
func (e *endpoint) wrap(memory []byte) rebuf.Buffer {
	s := e.soak
	s.tally.wraps.Add(1)
	var done atomic.Bool
	return e.recycler.Wrap(memory, func() {
		if done.Swap(true) {
			s.fail(errors.New("a Wrap's callback ran twice"))
			return
		}
		scribble(memory)
		s.tally.wrapsDone.Add(1)
	})
}

func scribble(data []byte) {
	for n := copy(data, "\xee"); n < len(data); n *= 2 {
		copy(data[n:], data[:n])
	}
}
