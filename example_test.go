package rebuf_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rebuf/rebuf"
	pb "github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/pool"
)

// A shouter answers each request with its bytes in upper case.
type shouter struct{ pb.UnimplementedBlobsServer }

func (shouter) Call(ctx context.Context, req *pb.Blob) (*pb.Blob, error) {
	data := rebuf.ScopeFrom(ctx).Alloc(len(req.Data)) // recycled once it has been sent
	for i, letter := range req.Data {
		data[i] = letter &^ 0x20
	}
	return &pb.Blob{Data: data}, nil
}

// A server and a client that borrow their payloads.
func Example() {
	r := rebuf.New(rebuf.WithScopes(pb.Blobs_Call_FullMethodName))
	r.Install() // before anything uses gRPC

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	srv := grpc.NewServer(r.ServerOptions()...)
	pb.RegisterBlobsServer(srv, shouter{})
	go func() { _ = srv.Serve(listener) }()
	defer srv.Stop()

	conn, err := grpc.NewClient(listener.Addr().String(),
		append(r.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		panic(err)
	}
	defer conn.Close()

	ctx, scope := r.NewScope(context.Background())
	defer scope.Close() // the reply's payload is valid until here
	reply, err := pb.NewBlobsClient(conn).Call(ctx, &pb.Blob{Data: bytes.Repeat([]byte("hey"), 1<<16)})
	if err != nil {
		panic(err)
	}
	fmt.Printf("%d bytes: %s...\n", len(reply.Data), reply.Data[:6])
	// Output: 196608 bytes: HEYHEY...
}

func ExampleNew() {
	shared, err := pool.New(pool.WithMaxIdle(64 << 20))
	if err != nil {
		log.Fatal(err)
	}
	r := rebuf.New(rebuf.WithPool(shared), rebuf.WithReclaim(32<<20), rebuf.WithPayloadThreshold(16<<10))
	fmt.Println(r.Stats().Pool.MaxIdleBytes>>20, r.Stats().Reclaim.BudgetBytes>>20)
	// Output: 64 32
}

func ExampleRecycler_ServerOptions() {
	r := rebuf.New(rebuf.WithScopes(pb.Blobs_Call_FullMethodName))
	r.Install()
	own := []grpc.ServerOption{grpc.MaxRecvMsgSize(16 << 20)}
	srv := grpc.NewServer(append(own, r.ServerOptions()...)...)
	defer srv.Stop()
	pb.RegisterBlobsServer(srv, shouter{})
	fmt.Println(len(srv.GetServiceInfo()))
	// Output: 1
}

func ExampleRecycler_DialOptions() {
	r := rebuf.New(rebuf.WithScopes(pb.Blobs_Call_FullMethodName))
	r.Install()
	own := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	conn, err := grpc.NewClient("localhost:50051", append(own, r.DialOptions()...)...)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	fmt.Println(conn.GetState())
	// Output: IDLE
}

// This changes the whole process, so it belongs in an init function.
func ExampleRecycler_Install() {
	rebuf.New().Install()
}

// Nothing expires, so any code is safe that sets no finalizer on a part of a message.
func ExampleWithBulkAllocation() {
	rebuf.New(rebuf.WithBulkAllocation()).Install()
}

// A library can use rebuf for its own server, and leave the rest of the process alone.
func ExampleWithForcedCodec() {
	server := grpc.NewServer(rebuf.New(rebuf.WithForcedCodec()).ServerOptions()...)
	defer server.Stop()
}

func ExampleNewIn() {
	ctx, scope := rebuf.New().NewScope(context.Background()) // a scoped handler has one already
	defer scope.Close()

	s := rebuf.ScopeFrom(ctx)
	reply := rebuf.NewIn[pb.Batch](s)
	reply.Blobs = rebuf.MakeIn[*pb.Blob](s, 2)
	reply.Blobs[0] = rebuf.NewIn[pb.Blob](s)
	reply.Blobs[0].Note = "built"
	reply.Blobs[1] = rebuf.CloneIn(s, &pb.Blob{Note: "cloned"})
	fmt.Println(reply.Blobs[0].Note, reply.Blobs[1].Note)
	// Output: built cloned
}

func ExampleRecycler_Codec() {
	codec := rebuf.New().Codec()
	pieces, err := codec.Marshal(wrapperspb.String("hello"))
	if err != nil {
		log.Fatal(err)
	}
	defer pieces.Free()
	var decoded wrapperspb.StringValue
	err = codec.Unmarshal(pieces, &decoded)
	fmt.Println(codec.Name(), decoded.Value, err)
	// Output: proto hello <nil>
}

// Pass the result to encoding.RegisterCodecV2, in an init function.
func ExampleRecycler_AppendCodec() {
	codec := rebuf.New().AppendCodec("protojson",
		func(dst []byte, v any) ([]byte, error) {
			return protojson.MarshalOptions{}.MarshalAppend(dst, v.(proto.Message))
		},
		func(data []byte, v any) error { return protojson.Unmarshal(data, v.(proto.Message)) },
	)

	pieces, err := codec.Marshal(wrapperspb.Bytes([]byte("hello")))
	if err != nil {
		log.Fatal(err)
	}
	defer pieces.Free()
	fmt.Printf("%s\n", pieces.Materialize())
	// Output: "aGVsbG8="
}

func ExampleRecycler_Make() {
	r := rebuf.New(rebuf.WithReclaim(64 << 20))
	data := r.Make(1 << 20) // keep it, share it or drop it
	fmt.Println(len(data), cap(data), data[0])
	// Output: 1048576 1048576 0
}

// A writeBehind answers at once, and leaves its requests to a worker.
type writeBehind struct {
	pb.UnimplementedBlobsServer
	queue chan func()
}

func (w writeBehind) Call(ctx context.Context, req *pb.Blob) (*pb.Blob, error) {
	loan := rebuf.ScopeFrom(ctx).Keep(req)
	w.queue <- func() {
		defer loan.Release() // req.Data is valid until here
		fmt.Printf("stored %s\n", req.Data)
	}
	return new(pb.Blob), nil
}

func ExampleScope_Keep() {
	service := writeBehind{queue: make(chan func(), 1)}
	if _, err := service.Call(context.Background(), &pb.Blob{Data: []byte("hello")}); err != nil {
		log.Fatal(err)
	}
	store := <-service.queue
	store()
	// Output: stored hello
}

func ExampleWithMessageScopes() {
	// The handler of this method may keep a request's strings, and nothing else of it.
	r := rebuf.New(rebuf.WithMessageScopes(pb.Blobs_Call_FullMethodName))
	r.Install()
	server := grpc.NewServer(r.ServerOptions()...)
	defer server.Stop()
}

func ExampleScope_Unmarshal() {
	r := rebuf.New()
	record := []byte("\x22\x07\x1a\x05hello") // as from a queue

	_, scope := r.NewScope(context.Background())
	msg := new(pb.Blob)
	if err := scope.Unmarshal(record, msg); err != nil {
		log.Fatal(err)
	}
	note := msg.GetParts()[0].GetNote()
	scope.Close() // the parts expire, and the string does not
	fmt.Println(note)
	// Output: hello
}

func ExampleRecycler_NewScope() {
	r := rebuf.New()
	ctx, scope := r.NewScope(context.Background())
	rebuf.ScopeFrom(ctx).Alloc(1 << 20)
	fmt.Println(r.Stats().BorrowedBytes)
	scope.Close()
	fmt.Println(r.Stats().BorrowedBytes)
	// Output:
	// 1048576
	// 0
}

func ExampleScope_AllocDirty() {
	_, scope := rebuf.New().NewScope(context.Background())
	defer scope.Close()
	data := scope.AllocDirty(1 << 20)
	n := copy(data, "short")
	fmt.Printf("%s\n", data[:n:n]) // the rest may be another call's
	// Output: short
}

func ExampleScope_Abandon() {
	_, scope := rebuf.New().NewScope(context.Background())
	data := scope.Alloc(1 << 20)
	copy(data, "kept")
	scope.Abandon()
	scope.Close()
	fmt.Printf("%s\n", data[:4])
	// Output: kept
}

func ExampleScope_Hold() {
	r := rebuf.New()
	cached := r.NewBuffer(5)
	defer cached.Release()
	copy(cached.Bytes(), "hello")

	handler := func(ctx context.Context) *pb.Blob {
		return &pb.Blob{Data: rebuf.ScopeFrom(ctx).Hold(cached.Ref())}
	}
	ctx, scope := r.NewScope(context.Background()) // a server does this for each call
	defer scope.Close()
	fmt.Printf("%s\n", handler(ctx).Data)
	// Output: hello
}

func ExampleRecycler_NewBuffer() {
	header := rebuf.New().NewBuffer(9)
	copy(header.Bytes(), "head:body")
	body := header.Split(5)
	defer body.Release()
	word := header.Slice(0, 4)
	defer word.Release()
	header.Release() // the other handles keep the memory

	fmt.Printf("%s %s\n", word.Freeze(), body.Freeze())
	// Output: head body
}

func ExampleRecycler_NewDirtyBuffer() {
	value := []byte("every byte is written")
	buf := rebuf.New().NewDirtyBuffer(len(value))
	defer buf.Release()
	copy(buf.Bytes(), value)
	fmt.Printf("%s\n", buf.Freeze())
	// Output: every byte is written
}

func ExampleRecycler_Wrap() {
	mapped := []byte("stands in for a mapped file")
	unmapped := make(chan string)
	buf := rebuf.New().Wrap(mapped, func() { unmapped <- "unmapped" })
	fmt.Printf("%s\n", buf.Freeze())
	buf.Release()
	fmt.Println(<-unmapped)
	// Output:
	// stands in for a mapped file
	// unmapped
}

func ExampleRecycler_Chunks() {
	for chunk, err := range rebuf.New().Chunks(strings.NewReader("abcdefgh"), 3) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s\n", chunk) // or stream.Send(&pb.Blob{Data: chunk})
	}
	// Output:
	// abc
	// def
	// gh
}

func ExampleRecycler_ReadAll() {
	buf, err := rebuf.New().ReadAll(strings.NewReader("of unknown length"), 0)
	if err != nil {
		log.Fatal(err)
	}
	defer buf.Release()
	fmt.Printf("%s\n", buf.Freeze())
	// Output: of unknown length
}

func ExampleRecycler_ReadAllLimit() {
	_, err := rebuf.New().ReadAllLimit(strings.NewReader("too long"), 0, 3)
	fmt.Println(errors.Is(err, rebuf.ErrTooLarge))
	// Output: true
}

func ExampleRecycler_Disable() {
	r := rebuf.New(rebuf.WithScopes(pb.Blobs_Upload_FullMethodName))
	fmt.Println(r.Disable(pb.Blobs_Upload_FullMethodName), r.Stats().Methods[pb.Blobs_Upload_FullMethodName].Disabled)
	fmt.Println(r.Enable(pb.Blobs_Upload_FullMethodName), r.Stats().Methods[pb.Blobs_Upload_FullMethodName].Disabled)
	fmt.Println(r.Disable("/no.Such/Method"))
	// Output:
	// <nil> true
	// <nil> false
	// rebuf: method "/no.Such/Method" is not among those given to WithScopes
}

func ExampleRecycler_Stats() {
	r := rebuf.New()
	r.NewBuffer(1 << 20).Release()
	fmt.Println(r.Stats().Pool.IdleBytes, r.Stats().BorrowedBytes)
	// Output: 1048576 0
}

// A handler needs no Recycler of its own to read into recycled memory.
func ExampleRecyclerFrom() {
	get := func(ctx context.Context) ([]byte, error) {
		buf, err := rebuf.RecyclerFrom(ctx).ReadAll(strings.NewReader("contents"), 0)
		return rebuf.ScopeFrom(ctx).Hold(buf), err
	}

	// On a server without rebuf, both are nil, and the same code uses ordinary memory.
	data, err := get(context.Background())
	fmt.Println(string(data), err)
	// Output: contents <nil>
}

func ExampleWithSurvey() {
	r := rebuf.New(rebuf.WithSurvey())
	r.Install()
	server := grpc.NewServer(r.ServerOptions()...)
	defer server.Stop()

	// Once it has served for a while:
	for method, traffic := range r.Stats().Traffic {
		fmt.Println(method, traffic.PayloadScopeSavingBytes, traffic.MessageScopeSavingBytes)
	}
}
