package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
)

var scopedMethods = []string{
	testpb.Blobs_Call_FullMethodName, testpb.Blobs_Upload_FullMethodName,
	testpb.Blobs_Download_FullMethodName, testpb.Blobs_Chat_FullMethodName,
}

var errPlanned = status.Error(codes.Aborted, "the plan fails this handler")

// A service plays the server's part of each plan.
type service struct {
	testpb.UnimplementedBlobsServer
	site *site
}

// begin finds a call's plan from its first message, and checks that message.
func (s *service) begin(ctx context.Context, first *testpb.Blob) *endpoint {
	p := s.site.planner.plan(first.GetId())
	e := &endpoint{site: s.site, plan: p, ctx: ctx, scope: rebuf.ScopeFrom(ctx), side: "server", incoming: p.requests}
	e.accept(first)
	return e
}

// failsAt reports whether the handler is to fail in place of sending response i.
func (p *plan) failsAt(i int) bool { return p.fault == handlerError && i == p.variant%len(p.responses) }

func (s *service) Call(ctx context.Context, request *testpb.Blob) (*testpb.Blob, error) {
	e := s.begin(ctx, request)
	response := e.respond(e.plan.responses[0])
	e.recheckLatest()
	if e.plan.failsAt(0) {
		e.keepLatest() // an error abandons the scope
		return nil, errPlanned
	}
	return response, nil
}

func (s *service) Other(ctx context.Context, request *testpb.Blob) (*testpb.Blob, error) {
	return s.Call(ctx, request)
}

func (s *service) Upload(stream grpc.ClientStreamingServer[testpb.Blob, testpb.Blob]) error {
	first, err := stream.Recv()
	if err != nil {
		return s.checkStreamError(err)
	}
	e := s.begin(stream.Context(), first)
	if e.plan.failsAt(0) {
		return errPlanned // with the rest of the upload still on its way
	}
	if err := e.receiveRest(stream.Recv); err != nil {
		return s.checkStreamError(err)
	}
	if e.received < len(e.incoming) {
		e.report(fmt.Errorf("the upload ended after %d of %d messages", e.received, len(e.incoming)))
	}
	return s.checkStreamError(e.answer(stream.SendAndClose, nil))
}

func (s *service) Download(request *testpb.Blob, stream grpc.ServerStreamingServer[testpb.Blob]) error {
	return s.checkStreamError(s.begin(stream.Context(), request).answer(stream.Send, nil))
}

func (s *service) Chat(stream grpc.BidiStreamingServer[testpb.Blob, testpb.Blob]) error {
	first, err := stream.Recv()
	if err != nil {
		return s.checkStreamError(err)
	}
	e := s.begin(stream.Context(), first)
	if err = e.answer(stream.Send, stream.Recv); err == nil {
		err = e.receiveRest(stream.Recv)
	}
	return s.checkStreamError(err)
}

// answer sends a stream's responses. With recv, each waits for its request.
func (e *endpoint) answer(send func(*testpb.Blob) error, recv func() (*testpb.Blob, error)) error {
	defer e.recheckLatest()
	return e.sendAll(e.plan.responses, func(i int, response *testpb.Blob) error {
		if recv != nil && i > 0 {
			if err := e.receive(recv); err != nil {
				return err
			}
		}
		if e.plan.failsAt(i) {
			return errPlanned
		}
		if e.plan.responses[i].source == fromRequest {
			response.Data, response.Parts = e.latest, e.latestParts
		}
		return send(response)
	})
}

// checkStreamError returns err, and fails the run unless a fault can cause it.
// The client knows which faults there were, but may never see the error.
func (s *service) checkStreamError(err error) error {
	expected := []codes.Code{codes.OK, codes.Canceled, codes.DeadlineExceeded, codes.Unavailable}
	if !errors.Is(err, errPlanned) && !slices.Contains(expected, status.Code(err)) {
		s.site.fail(fmt.Errorf("unexpected error on a server's stream: %w", err))
	}
	return err
}
