package neighbours

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

const payloadSize = 100_000

// exchange echoes one payload by a unary call and three on a stream, in a scope,
// and returns the checksum of each message in the order of its passing.
func (s *stack) exchange(t *testing.T) (checksums []uint32) {
	t.Helper()
	ctx, scope := s.client.recycler.NewScope(t.Context())
	defer scope.Close()
	roundTrip := func(call func(*testpb.Blob) (*testpb.Blob, error)) {
		want := testutil.Pattern(len(checksums), payloadSize)
		got, err := call(&testpb.Blob{Data: want})
		must(t, err)
		if !bytes.Equal(got.GetData(), want) {
			t.Errorf("message %d came back changed", len(checksums))
		}
		checksums = append(checksums, crc32.ChecksumIEEE(want), crc32.ChecksumIEEE(want))
	}

	roundTrip(func(req *testpb.Blob) (*testpb.Blob, error) { return s.blobs.Call(ctx, req) })
	chat, err := s.blobs.Chat(ctx)
	must(t, err)
	for range 3 {
		roundTrip(func(req *testpb.Blob) (*testpb.Blob, error) {
			must(t, chat.Send(req))
			return chat.Recv()
		})
	}
	must(t, chat.CloseSend())
	if _, err := chat.Recv(); !errors.Is(err, io.EOF) {
		t.Fatalf("Recv = %v, want io.EOF", err)
	}
	return checksums
}

// wantRecycled waits for one call of each scoped method to have recycled.
func (s *side) wantRecycled(t *testing.T) {
	t.Helper()
	testutil.Eventually(t, "both calls to recycle", func() bool {
		methods := s.recycler.Stats().Methods
		return methods[testpb.Blobs_Call_FullMethodName].Recycled == 1 && methods[testpb.Blobs_Chat_FullMethodName].Recycled == 1
	})
}

func TestTracingAndLoggingSeeScopedCalls(t *testing.T) {
	eachOrder(t, func(t *testing.T, s *stack) {
		want := s.exchange(t)
		for name, side := range map[string]*side{"server": s.server, "client": s.client} {
			side.wantRecycled(t)
			methods := side.recycler.Stats().Methods
			call, chat := methods[testpb.Blobs_Call_FullMethodName].LiftedBytes, methods[testpb.Blobs_Chat_FullMethodName].LiftedBytes
			if call != payloadSize || chat != 3*payloadSize {
				t.Errorf("the %s borrowed %d bytes for Call and %d for Chat, want every payload", name, call, chat)
			}

			testutil.Eventually(t, "both spans to end", func() bool { return len(side.spans.Ended()) == 2 })
			var spans []string
			for _, span := range side.spans.Ended() {
				spans = append(spans, span.Name())
			}
			if slices.Sort(spans); !slices.Equal(spans, []string{"rebuf.test.Blobs/Call", "rebuf.test.Blobs/Chat"}) {
				t.Errorf("the %s's spans are %q", name, spans)
			}

			side.mu.Lock()
			if !slices.Equal(side.logged, want) {
				t.Errorf("the %s logged payloads %x, want %x", name, side.logged, want)
			}
			side.mu.Unlock()
		}
	})
}

func TestRecoveredPanicAbandonsTheScope(t *testing.T) {
	eachOrder(t, func(t *testing.T, s *stack) {
		fatal := &testpb.Blob{Data: testutil.Pattern(1, payloadSize), Note: "boom"}
		_, callErr := s.blobs.Call(t.Context(), fatal)
		chat, err := s.blobs.Chat(t.Context())
		must(t, err)
		must(t, chat.Send(fatal))
		_, chatErr := chat.Recv()

		for method, err := range map[string]error{testpb.Blobs_Call_FullMethodName: callErr, testpb.Blobs_Chat_FullMethodName: chatErr} {
			if !errors.Is(err, status.Error(codes.Internal, "recovered: boom")) {
				t.Errorf("%s = %v, want the recovered panic", method, err)
			}
			if stats := s.server.recycler.Stats().Methods[method]; stats.Abandoned.Failed != 1 || stats.Recycled != 0 {
				t.Errorf("%s: %+v, want one failure", method, stats)
			}
		}
		s.exchange(t)
		s.server.wantRecycled(t)
	})
}

func TestHealthWatchSpansScopedCalls(t *testing.T) {
	eachOrder(t, func(t *testing.T, s *stack) {
		client := grpc_health_v1.NewHealthClient(s.conn)
		watch, err := client.Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		must(t, err)
		wantStatus := func(want grpc_health_v1.HealthCheckResponse_ServingStatus) {
			t.Helper()
			watched, err := watch.Recv()
			must(t, err)
			checked, err := client.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
			must(t, err)
			if watched.GetStatus() != want || checked.GetStatus() != want {
				t.Errorf("Watch says %v and Check %v, want %v", watched, checked, want)
			}
		}
		wantStatus(grpc_health_v1.HealthCheckResponse_SERVING)
		s.exchange(t)
		s.health.Shutdown()
		wantStatus(grpc_health_v1.HealthCheckResponse_NOT_SERVING)
		s.server.wantRecycled(t)
	})
}

func TestReflectionBytesAreNotBorrowed(t *testing.T) {
	eachOrder(t, func(t *testing.T, s *stack) {
		ctx, scope := s.client.recycler.NewScope(t.Context())
		stream, err := grpc_reflection_v1.NewServerReflectionClient(s.conn).ServerReflectionInfo(ctx)
		must(t, err)
		// This file's descriptor is large enough to be a payload.
		want := protodesc.ToFileDescriptorProto(descriptorpb.File_google_protobuf_descriptor_proto)
		var files [][]byte
		for _, symbol := range []string{"google.protobuf.FileDescriptorProto", "rebuf.test.Blobs"} {
			must(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
				MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: symbol},
			}))
			resp, err := stream.Recv()
			must(t, err)
			files = append(files, resp.GetFileDescriptorResponse().GetFileDescriptorProto()...)
		}
		scope.Close()
		s.exchange(t)
		s.server.wantRecycled(t)

		if len(files) != 2 {
			t.Fatalf("got %d files, want 2", len(files))
		}
		var large, service descriptorpb.FileDescriptorProto
		must(t, errors.Join(proto.Unmarshal(files[0], &large), proto.Unmarshal(files[1], &service)))
		if !proto.Equal(&large, want) || len(service.GetService()) != 1 {
			t.Errorf("%s or %s came back changed", large.GetName(), service.GetName())
		}
	})
}
