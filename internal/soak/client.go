package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf/internal/testpb"
)

// An outcome is how a call ended, as its client saw it.
type outcome int

const (
	succeeded outcome = iota
	canceled
	timedOut
	refused
	cutOff
)

var outcomes = [...]choice{
	succeeded: {name: "succeeded"}, canceled: {name: "cancelled"}, timedOut: {name: "timed out"},
	refused: {name: "failed by the handler"}, cutOff: {name: "cut off"},
}

// call plays the client's part of a plan. It returns an error only for an ending
// that no fault explains.
func (s *site) call(ctx context.Context, p *plan) error {
	l := s.acquireLink()
	defer l.users.Done()
	// Not a deadline, which would be sent, so that most calls have none.
	stall := time.AfterFunc(stallTime, func() { s.fail(fmt.Errorf("%v is stuck", p)) })
	defer stall.Stop()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	switch p.fault {
	case cancellation:
		defer time.AfterFunc(p.delay, cancel).Stop()
	case deadline:
		ctx, cancel = context.WithTimeout(ctx, p.delay)
		defer cancel()
	}
	ctx = metadata.AppendToOutgoingContext(ctx, numberKey, strconv.FormatInt(p.number, 10))
	e := &endpoint{site: s, plan: p, side: "client", incoming: p.responses}
	if p.clientScope {
		ctx, e.scope = s.recycler.NewScope(ctx)
		defer e.scope.Close()
	}
	e.ctx = ctx

	err := e.exchange(ctx, testpb.NewBlobsClient(l.conn))
	e.recheckLatest()
	e.passLoansOn()
	result, explained := e.explain(err, l.severed.Load())
	switch {
	case explained:
		s.tally.methods[p.method].Add(1)
		s.tally.outcomes[result].Add(1)
		return nil
	case err == nil:
		return fmt.Errorf("unexpected success, with %d of %d responses", e.received, len(e.incoming))
	}
	return fmt.Errorf("unexpected error: %w", err)
}

func (e *endpoint) explain(err error, severed bool) (result outcome, explained bool) {
	switch code, fault := status.Code(err), e.plan.fault; {
	case err == nil:
		return succeeded, fault != handlerError && e.received == len(e.incoming)
	case errors.Is(err, errPlanned):
		return refused, fault == handlerError
	case fault == cancellation && code == codes.Canceled:
		return canceled, true
	case fault == deadline && (code == codes.DeadlineExceeded || code == codes.Canceled):
		return timedOut, true // the server's timer may cancel the stream first
	case fault == impatientLayer && code == codes.DeadlineExceeded:
		return timedOut, true
	default:
		return cutOff, severed && (code == codes.Unavailable || code == codes.Canceled)
	}
}

func (e *endpoint) exchange(ctx context.Context, client testpb.BlobsClient) error {
	var opts []grpc.CallOption
	if e.plan.compressor != "" {
		opts = append(opts, grpc.UseCompressor(e.plan.compressor))
		e.tally.compressed.Add(1)
	}
	switch e.plan.method {
	case upload:
		return e.upload(ctx, client, opts)
	case download:
		return e.download(ctx, client, opts)
	case chat:
		return e.chat(ctx, client, opts)
	}
	invoke := client.Call
	if e.plan.method == unscopedUnary {
		invoke = client.Other
	}
	return e.sendAll(e.plan.requests, func(_ int, request *testpb.Blob) error {
		reply, err := invoke(ctx, request, opts...)
		if err == nil {
			e.accept(reply)
		}
		return err
	})
}

func (e *endpoint) upload(ctx context.Context, client testpb.BlobsClient, opts []grpc.CallOption) error {
	stream, err := client.Upload(ctx, opts...)
	if err != nil {
		return err
	}
	if err := e.streamRequests(stream.Send); err != nil {
		return err
	}
	return e.receive(stream.CloseAndRecv)
}

func (e *endpoint) download(ctx context.Context, client testpb.BlobsClient, opts []grpc.CallOption) error {
	var stream grpc.ServerStreamingClient[testpb.Blob]
	err := e.sendAll(e.plan.requests, func(_ int, request *testpb.Blob) (err error) {
		stream, err = client.Download(ctx, request, opts...)
		return err
	})
	if err != nil {
		return err
	}
	return e.receiveRest(stream.Recv)
}

func (e *endpoint) chat(ctx context.Context, client testpb.BlobsClient, opts []grpc.CallOption) error {
	stream, err := client.Chat(ctx, opts...)
	if err != nil {
		return err
	}
	var sender sync.WaitGroup
	defer sender.Wait() // it uses the scope
	sender.Go(func() {
		// A failed Send ends the stream, and Recv then reports why.
		if e.streamRequests(stream.Send) == nil {
			_ = stream.CloseSend() // never fails
		}
	})
	return e.receiveRest(stream.Recv)
}

func (e *endpoint) streamRequests(send func(*testpb.Blob) error) error {
	err := e.sendAll(e.plan.requests, func(_ int, request *testpb.Blob) error { return send(request) })
	if errors.Is(err, io.EOF) { // the stream has ended, and Recv says why
		return nil
	}
	return err
}
