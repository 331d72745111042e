package trial

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rebuf/rebuf"
)

// An export is a unary call that sends a shape's message, and gets an empty reply. The
// trial's process is the server, and it starts another as the client.

const exportMethod = "/" + serviceName + "/Export"

func noRecycler() *rebuf.Recycler           { return nil }
func exactRecycler() *rebuf.Recycler        { return installed() }
func bulkRecycler() *rebuf.Recycler         { return installed(rebuf.WithBulkAllocation()) }
func wholeMessageRecycler() *rebuf.Recycler { return installed(rebuf.WithMessageScopes(exportMethod)) }

// runExport plays whichever side spec is for.
func runExport(ctx context.Context, spec Spec, network *loopback, entrant contender) (Sample, error) {
	r := entrant.exports()
	var st stack
	switch {
	case r == nil:
		st = entrant.setUp(spec.Settings)
	case len(r.Stats().Methods) > 0:
		st = stack{serverOptions: r.ServerOptions(), dialOptions: r.DialOptions(), ownCompressors: true}
	default: // the other levels need only Install
		st = stack{ownCompressors: true}
	}
	if err := st.compressWith(spec.Compression); err != nil {
		return Sample{}, err
	}
	job, err := newCoding(spec.Case)
	if err != nil {
		return Sample{}, err
	}
	if spec.Server != "" {
		network.Close()
		_, dialOptions := network.grpcOptions()
		return sendExports(ctx, spec, job, append(dialOptions, st.dialOptions...))
	}
	s := &exportServer{job: job, blank: job.blank(), meter: newMeter(), warm: make(chan struct{})}
	pair, err := network.startGRPC(st, 0, func(server *grpc.Server) {
		server.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Methods: []grpc.MethodDesc{{MethodName: "Export", Handler: s.serve}}}, nil)
	})
	if err != nil {
		return Sample{}, err
	}
	defer pair.stop()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	clientSpec := spec
	clientSpec.Server, clientSpec.CPUProfile = pair.target, ""
	stopClient, err := startClient(clientSpec, cancel)
	if err != nil {
		return Sample{}, err
	}
	var sample Sample
	if err = await(ctx, s.warm); err == nil {
		sample, err = s.meter.measureWarm(ctx, spec)
	}
	client, clientErr := stopClient()
	sample.ClientCPU = client.CPU / time.Duration(max(client.Operations, 1))
	return sample, errors.Join(err, clientErr)
}

type exportServer struct {
	job   coding
	blank func() proto.Message
	meter *meter
	calls atomic.Int64
	warm  chan struct{} // closed once checkedExports have been served
}

// checkedExports is how many calls are compared with the originals, before measuring begins.
const checkedExports = 16

func (s *exportServer) serve(srv any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC fixes the order
	start, request := time.Now(), s.blank()
	defer func() { s.meter.record(time.Since(start), int64(s.job.specimens[0].pieces.Len())) }()
	if err := decode(request); err != nil {
		return nil, err
	}
	if intercept == nil {
		return s.accept(ctx, request)
	}
	return intercept(ctx, request, &grpc.UnaryServerInfo{Server: srv, FullMethod: exportMethod}, s.accept)
}

func (s *exportServer) accept(_ context.Context, request message) (message, error) {
	switch calls := s.calls.Add(1); {
	case calls == checkedExports:
		close(s.warm)
	case calls < checkedExports && !s.job.has(request.(proto.Message)):
		return nil, errWrongMessage
	}
	return new(emptypb.Empty), nil
}

func (c coding) has(m proto.Message) bool {
	for _, s := range c.specimens {
		if proto.Equal(m, s.message) {
			return true
		}
	}
	return false
}

// startClient starts the client's process, which runs until its input is closed: by stop, or
// by the end of this process. It calls ended when that has exited.
func startClient(spec Spec, ended func(error)) (stop func() (Sample, error), _ error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(self) //nolint:noctx // closing its input ends it
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), Variable+"=1"), &stdout, &stderr
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() {
		err := errors.Join(json.NewEncoder(input).Encode(spec), cmd.Wait())
		ended(fmt.Errorf("the client has stopped: %s", &stderr))
		exited <- err
	}()
	return func() (sample Sample, err error) {
		input.Close()
		if err := <-exited; err != nil {
			return Sample{}, err
		}
		err = json.Unmarshal(stdout.Bytes(), &sample)
		return sample, err
	}, nil
}

// sendExports is the client, which calls until standard input ends.
func sendExports(ctx context.Context, spec Spec, job coding, opts []grpc.DialOption) (Sample, error) {
	conn, err := grpc.NewClient(spec.Server, opts...)
	if err != nil {
		return Sample{}, err
	}
	defer conn.Close()
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	m := newMeter()
	for worker := range spec.Concurrency {
		workers.Go(func() {
			for i := worker; ctx.Err() == nil; i++ {
				if err := conn.Invoke(ctx, exportMethod, job.specimens[i%len(job.specimens)].message, new(emptypb.Empty)); err != nil {
					cancel(err)
				}
				m.record(0, 0)
			}
		})
	}
	inputEnded := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error is an end too
		close(inputEnded)
	}()
	return m.measure("", func() error { return await(ctx, inputEnded) })
}
