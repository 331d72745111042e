package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"time"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/compress/gzip"
	"github.com/rebuf/rebuf/examples/blobstore/blobs"
	"github.com/rebuf/rebuf/rebufdebug"
)

// The server accepts gzip from clients that use it, and answers them in kind.
func init() {
	if err := gzip.Register(); err != nil {
		panic(err)
	}
}

// serve runs the file server until ctx ends.
func serve(ctx context.Context, cmd command) error {
	security, err := serverSecurity(cmd)
	if err != nil {
		return err
	}
	dir := cmd.operands[0]
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	listener, err := net.Listen("tcp", cmd.address)
	if err != nil {
		return err
	}
	defer listener.Close()

	logger := log.New(cmd.console, "", 0)
	server := grpc.NewServer(slices.Concat(security, []grpc.ServerOption{
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
		grpc.ChainStreamInterceptor(logTransfers(logger)), grpc.WaitForHandlers(true),
	}, cmd.recycler.ServerOptions())...)
	bytestream.RegisterByteStreamServer(server, blobs.NewServer(root, cmd.recycler))
	defer server.Stop()

	logger.Printf("serving %s on %s", dir, listener.Addr())
	failed := make(chan error, 2)
	if cmd.debugAddress != "" {
		debugListener, err := net.Listen("tcp", cmd.debugAddress)
		if err != nil {
			return fmt.Errorf("-debug: %w", err)
		}
		routes := http.NewServeMux()
		routes.Handle("/debug/rebuf", rebufdebug.Handler(cmd.recycler))
		debugServer := &http.Server{Handler: routes, ReadTimeout: time.Minute}
		defer debugServer.Close()
		logger.Printf("the debug page is at http://%s/debug/rebuf", debugListener.Addr())
		go func() { failed <- debugServer.Serve(debugListener) }()
	}
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// logTransfers logs each transfer with what the whole process allocated during it.
func logTransfers(logger *log.Logger) grpc.StreamServerInterceptor {
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		observed, meter := &observedStream{ServerStream: stream}, startMeter()
		err := handler(srv, observed)
		if err != nil {
			logger.Printf("%s %q: %v", path.Base(info.FullMethod), observed.name, err)
		} else {
			logger.Printf("%s %q: %s", path.Base(info.FullMethod), observed.name, meter.summary(observed.bytes))
		}
		return err
	}
}

// An observedStream notes a transfer's resource name and counts its bytes.
type observedStream struct {
	grpc.ServerStream
	name  string
	bytes int64
}

func (s *observedStream) SendMsg(msg any) error {
	s.observe(msg)
	return s.ServerStream.SendMsg(msg)
}

func (s *observedStream) RecvMsg(msg any) error {
	err := s.ServerStream.RecvMsg(msg)
	if err == nil {
		s.observe(msg)
	}
	return err
}

func (s *observedStream) observe(msg any) {
	if named, ok := msg.(interface{ GetResourceName() string }); ok && s.name == "" {
		s.name = named.GetResourceName()
	}
	if chunk, ok := msg.(interface{ GetData() []byte }); ok {
		s.bytes += int64(len(chunk.GetData()))
	}
}
