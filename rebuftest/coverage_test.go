package rebuftest_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/rebuftest"
)

const (
	callMethod   = testpb.Blobs_Call_FullMethodName
	uploadMethod = testpb.Blobs_Upload_FullMethodName
)

// store's unary handler does what the request's note says.
var store = handlers{
	call: func(ctx context.Context, req *testpb.Blob) (*testpb.Blob, error) {
		switch scope := rebuf.ScopeFrom(ctx); req.GetNote() {
		case "fail":
			return nil, errors.New("as asked")
		case "abandon":
			scope.Abandon()
		case "alloc":
			return &testpb.Blob{Data: scope.Alloc(size)}, nil
		case "hold":
			return &testpb.Blob{Data: scope.Hold(rebuf.RecyclerFrom(ctx).NewBuffer(size))}, nil
		}
		return new(testpb.Blob), nil
	},
	upload: func(stream uploadStream) error {
		for {
			if _, err := stream.Recv(); err != nil {
				return errors.Join(unlessEOF(err), stream.SendAndClose(new(testpb.Blob)))
			}
		}
	},
}

func calling(note string, length int) func(*testing.T, *link) {
	return func(t *testing.T, l *link) {
		if _, err := l.Call(t.Context(), &testpb.Blob{Note: note, Data: make([]byte, length)}); note != "fail" {
			must(t, err)
		}
	}
}

func uploading(messages int) func(*testing.T, *link) {
	return func(t *testing.T, l *link) {
		stream, err := l.Upload(t.Context())
		must(t, err)
		for range messages {
			must(t, stream.Send(&testpb.Blob{Data: make([]byte, size)}))
		}
		_, err = stream.CloseAndRecv()
		must(t, err)
	}
}

func TestUncheckedMethodsAreReported(t *testing.T) {
	unary, stream := []rebuf.Option{rebuf.WithScopes(callMethod)}, []rebuf.Option{rebuf.WithScopes(uploadMethod)}
	for name, test := range map[string]struct {
		opts    []rebuf.Option
		traffic func(*testing.T, *link)
		want    []string // in the one report, if there is to be one
	}{
		"no call": {unary, uploading(2), []string{callMethod, "had no call", "NewScope"}},
		"a misspelled name": {
			[]rebuf.Option{rebuf.WithScopes("/rebuf.test.blobs/Call")}, calling("", size),
			[]string{"/rebuf.test.blobs/Call", "had no call", "Did you mean " + callMethod},
		},
		"small data":     {unary, calling("", 100), []string{"borrowed nothing", "WithPayloadThreshold(1)"}},
		"only failures":  {unary, calling("fail", size), []string{"no loan expired", "one that succeeds"}},
		"only abandoned": {unary, calling("abandon", size), []string{"no loan expired", "Abandon"}},
		"small data, and Alloc": {
			unary, calling("alloc", 100), []string{"no received message was checked", "WithPayloadThreshold(1)"},
		},
		"a whole message of scalars": {
			[]rebuf.Option{rebuf.WithMessageScopes(callMethod)}, calling("text", 0),
			[]string{"borrowed nothing", "sub-messages"},
		},
		"one message": {stream, uploading(1), []string{uploadMethod, "no loan expired", "at least two"}},

		"real data":                 {unary, calling("", size), nil},
		"small data, with the cure": {append(unary, rebuf.WithPayloadThreshold(1)), calling("", 100), nil},
		"a small whole message":     {[]rebuf.Option{rebuf.WithMessageScopes(callMethod)}, calling("", 100), nil},
		"real data, and Alloc":      {unary, calling("alloc", size), nil},
		"a held Buffer":             {unary, calling("hold", 0), nil},
		"two messages":              {stream, uploading(2), nil},
		"no scopes":                 {nil, calling("", size), nil},
	} {
		t.Run(name, func(t *testing.T) {
			lenient := &subject{TB: t}
			test.traffic(t, connect(lenient, rebuftest.New(lenient, test.opts...), store, grpc.WaitForHandlers(true)))
			lenient.wantSilence()
			if len(lenient.logs) != min(len(test.want), 1) {
				t.Fatalf("logged %q, want %q", lenient.logs, test.want)
			}
			wantInOrder(t, strings.Join(lenient.logs, ""), test.want...)

			strict := &subject{TB: t}
			test.traffic(t, connect(strict, rebuftest.New(strict, append(test.opts, rebuftest.Strict())...), store))
			if test.want == nil {
				strict.wantSilence()
			} else {
				strict.wantReport(test.want...)
			}
		})
	}
}

func TestFrozenSendsCountAsChecked(t *testing.T) {
	for length, want := range map[int]string{64 << 10: "", 100: "nothing but Buffers was checked"} {
		s := &subject{TB: t}
		r := rebuftest.New(s, rebuf.WithScopes(testpb.Blobs_Download_FullMethodName))
		l := connect(s, r, handlers{download: func(_ *testpb.Blob, stream testpb.Blobs_DownloadServer) error {
			buf := r.NewBuffer(length)
			defer buf.Release()
			return stream.Send(&testpb.Blob{Data: buf.Freeze()})
		}}, grpc.WaitForHandlers(true))
		stream, err := l.Download(t.Context(), &testpb.Blob{Data: []byte("a key, which could never borrow")})
		must(t, err)
		_, err = stream.Recv()
		must(t, err)
		s.wantSilence()
		if logged := strings.Join(s.logs, ""); (logged == "") != (want == "") || !strings.Contains(logged, want) {
			t.Errorf("%d bytes: logged %q, want %q", length, logged, want)
		}
	}
}

// The client has its reply, and the test ends, while a stats handler holds up the call's end.
func TestStrictWaitsForCallsToEnd(t *testing.T) {
	s := &subject{TB: t}
	r := rebuftest.New(s, rebuf.WithScopes(callMethod), rebuftest.Strict())
	gate := endGate(make(chan struct{}))
	calling("", size)(t, connect(t, r, store, grpc.StatsHandler(gate)))
	go close(gate)
	s.wantSilence()
}

// An endGate holds each call's End until it is closed.
type endGate chan struct{}

func (g endGate) HandleRPC(_ context.Context, event stats.RPCStats) {
	if _, ends := event.(*stats.End); ends {
		<-g
	}
}

func (endGate) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (endGate) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (endGate) HandleConn(context.Context, stats.ConnStats)                       {}
