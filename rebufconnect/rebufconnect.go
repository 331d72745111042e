// Package rebufconnect brings a [rebuf.Recycler] to Connect, over the Connect, gRPC and
// gRPC-Web protocols. Swap two constructors, and add one option:
//
//	r := rebuf.New(rebuf.WithScopes(pbconnect.BlobsUploadProcedure))
//
//	server := rebufconnect.NewServer(r, interceptors...)
//	pbconnect.RegisterBlobsHandler(server, blobs)
//	connecthttp.Mount(mux, server, rebufconnect.WithCodecs(r))
//
//	transport := connecthttp.NewTransport(httpClient, url, rebufconnect.WithCodecs(r))
//	client := rebufconnect.NewClient(r, transport, interceptors...)
//
// Procedures are scoped by name, and follow the rules of [rebuf.Scope]. A client-streaming
// handler returns its response as a unary one does, so what holds for a unary response holds
// for that too. Statistics, the survey, the kill switch and package rebuftest work as under
// grpc-go.
//
// This module uses rebuf's internals, so keep the two at the same version.
//
// # Limits
//
//   - Connect copies each message into a buffer of its own, so nothing is sent by reference. A
//     procedure that only sends Buffers needs no scope, and rebuftest.Strict fails one that has it.
//   - JSON calls borrow nothing. Connect does not reuse its buffers for messages over 8 MiB.
//   - In a client-streaming handler, a kept message is recycled only when the call ends, since the
//     response may hold it.
//   - With any scope, an empty message resets the struct that it is received into. Connect itself
//     would leave an earlier message there.
//   - Calls through connectinprocess, through Server.Call, or through a transport that wraps
//     connecthttp's streams borrow nothing and are not surveyed. They are given a copy of any borrowed memory.
//   - A client or server that this package did not make, or that has a nil Recycler, does not clone.
//     Clone Buffers and borrowed messages before you stream them in process there, and do not give it
//     a struct that a scoped call has filled.
//   - Connect v1 is not supported.
package rebufconnect

import (
	"context"
	"slices"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectproto"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/core"
)

// NewScope must know that it is in a handler, even on a server that is not from NewServer.
func init() { core.OtherTransports = append(core.OtherTransports, servedProcedure) }

func servedProcedure(ctx context.Context) (procedure string, served bool) {
	info, served := connect.CallInfoForServerContext(ctx)
	if !served {
		return "", false
	}
	return info.Spec.Procedure, true
}

// NewServer is connect.NewServer for a server whose handlers borrow from r. Mount it with
// [WithCodecs]. The interceptors run outside the handler's scope.
//
// Only calls over HTTP borrow. With a nil Recycler, NewServer adds nothing.
func NewServer(r *rebuf.Recycler, interceptors ...connect.ServerInterceptor) *connect.Server {
	if r == nil {
		return connect.NewServer(interceptors...)
	}
	s := server{(*core.Handle)(r).Open()}
	chain := append([]connect.ServerInterceptor{s.trackCall}, interceptors...)
	if s.Survey != nil {
		chain = append(chain, s.survey)
	}
	return connect.NewServer(append(chain, s.lend)...)
}

// NewClient is connect.NewClient for a client whose calls borrow from r. Make the transport
// with [WithCodecs]. As under grpc-go, a call borrows only if its procedure is named and its
// context has a scope.
//
// Only calls over HTTP borrow. With a nil Recycler, NewClient adds nothing.
func NewClient(
	r *rebuf.Recycler, transport connect.Transport, interceptors ...connect.ClientInterceptor,
) *connect.Client {
	if r == nil {
		return connect.NewClient(transport, interceptors...)
	}
	c := client{(*core.Handle)(r).Open()}
	return connect.NewClient(transport, append(slices.Clip(interceptors), c.intercept)...)
}

// WithCodecs is connecthttp.WithCodecs for r's protobuf codec, any others, and Connect's
// JSON codec. Use it in place of that option, since the last of the two wins.
//
// One of others that is named "json" or "proto" replaces the default of that name. Received
// messages borrow only through r's codec. A client sends protobuf, unless
// connecthttp.WithSendCodec says otherwise.
func WithCodecs(r *rebuf.Recycler, others ...connect.Codec) connecthttp.Option {
	if r != nil {
		others = slices.Clone(others)
		for i, other := range others {
			others[i] = reporting(other)
		}
	}
	binary := newCodec(r)
	if own := slices.IndexFunc(others, isBinary); own >= 0 {
		binary = others[own]
	}
	// Of several with one name, Connect keeps the first.
	codecs := append([]connect.Codec{binary}, others...)
	return connecthttp.WithCodecs(append(codecs, connectproto.NewJSONCodec())...)
}

func isBinary(c connect.Codec) bool { return c.Name() == connect.CodecNameProto }
