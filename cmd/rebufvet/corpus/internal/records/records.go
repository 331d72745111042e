// Package records is a service whose request has the oneofs, maps, lists and Any that a Blob lacks.
// It has the form that protoc-gen-go-grpc generates.
package records

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/internal/testpb"
)

// PutFullMethodName names the service's one method.
const PutFullMethodName = "/rebuf.corpus.Records/Put"

// RecordsServer is the server's side of the service.
type RecordsServer interface { //nolint:revive // the name that the generator would give it
	Put(context.Context, *testpb.Proto3) (*testpb.Proto3, error)
}

// RegisterRecordsServer makes s serve srv.
func RegisterRecordsServer(s grpc.ServiceRegistrar, srv RecordsServer) {
	s.RegisterService(&serviceDesc, srv)
}

//nolint:revive // gRPC sets the order of the parameters
func putHandler(srv any, ctx context.Context, dec func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
	in := new(testpb.Proto3)
	if err := dec(in); err != nil {
		return nil, err
	}
	if interceptor == nil {
		return srv.(RecordsServer).Put(ctx, in)
	}
	info := &grpc.UnaryServerInfo{Server: srv, FullMethod: PutFullMethodName}
	handler := func(ctx context.Context, req any) (any, error) {
		return srv.(RecordsServer).Put(ctx, req.(*testpb.Proto3))
	}
	return interceptor(ctx, in, info, handler)
}

var serviceDesc = grpc.ServiceDesc{
	ServiceName: "rebuf.corpus.Records",
	HandlerType: (*RecordsServer)(nil),
	Methods:     []grpc.MethodDesc{{MethodName: "Put", Handler: putHandler}},
}
