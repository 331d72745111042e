package shapes

import (
	"fmt"
	"math/rand/v2"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rebuf/rebuf/bench/internal/benchpb"
	"github.com/rebuf/rebuf/internal/testutil"
)

// Real are shapes on the schemas of real services. All but the descriptors are filled with
// made-up values.
var Real = []Shape{
	{Name: "otlp-500k", Make: several(tracesOf(500 * kib)), Twin: twin(benchpb.TracesFromVTPool), Readable: true, Build: buildTraces},
	{Name: "otlp-5k", Make: several(tracesOf(5 * kib)), Twin: twin(benchpb.TracesFromVTPool), Readable: true, Build: buildTraces},
	{Name: "etcd-range", Make: several(rangeReply), Twin: twin(benchpb.RangeFromVTPool), Build: buildRange},
	{Name: "structpb", Make: several(document), Twin: twin(benchpb.ObjectFromVTPool), Readable: true},
	{Name: "descriptors", Make: descriptors},
	{Name: "put-100b", Make: several(put), Twin: twin(benchpb.PutFromVTPool)},
}

// several makes enough different messages that neither a cache nor the processor learns one.
func several(build func(*rand.Rand) proto.Message) func() []proto.Message { return many(8, build) }

func many(count uint64, build func(*rand.Rand) proto.Message) func() []proto.Message {
	return func() (messages []proto.Message) {
		for seed := range count {
			messages = append(messages, build(rand.New(rand.NewPCG(seed, 0))))
		}
		return messages
	}
}

func twin[T Twin](get func() T) func() Twin { return func() Twin { return get() } }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func key(random *rand.Rand) []byte {
	return fmt.Appendf(nil, "/registry/%s/team-%d/%08x", pick(random, "pods", "leases", "services"), random.IntN(20), random.Uint32())
}

func rangeReply(random *rand.Rand) proto.Message {
	const values = 1000
	reply := &etcdserverpb.RangeResponse{
		Header: &etcdserverpb.ResponseHeader{ClusterId: random.Uint64(), MemberId: random.Uint64(), Revision: 1 << 24, RaftTerm: 7},
		Count:  values,
	}
	for range values {
		created := random.Int64N(1 << 23)
		reply.Kvs = append(reply.Kvs, &mvccpb.KeyValue{
			Key: key(random), Value: testutil.Pattern(random.IntN(1<<20), 32+random.IntN(400)),
			CreateRevision: created, ModRevision: created + random.Int64N(1<<20), Version: 1 + random.Int64N(200),
		})
	}
	return reply
}

func put(random *rand.Rand) proto.Message {
	return &etcdserverpb.PutRequest{Key: key(random), Value: testutil.Pattern(random.IntN(1<<20), 45+random.IntN(16)), Lease: random.Int64()}
}

// document returns about 50 KiB of what a JSON API might.
func document(random *rand.Rand) proto.Message {
	items := make([]any, 150)
	for i := range items {
		items[i] = map[string]any{
			"id": fmt.Sprintf("%016x", random.Uint64()), "price": random.Float64() * 100, "quantity": random.IntN(50),
			"available": random.IntN(2) == 0, "discount": nil, "title": fmt.Sprint("Product number ", random.IntN(1e6)),
			"tags": []any{pick(random, "new", "sale", "used"), pick(random, "home", "garden", "office"), "retail"},
			"seller": map[string]any{
				"name": fmt.Sprint("Shop ", random.IntN(500)), "country": pick(random, "DE", "JP", "BR"), "rating": random.Float64() * 5,
			},
		}
	}
	m, err := structpb.NewStruct(map[string]any{"items": items, "page": random.IntN(100)})
	if err != nil {
		panic(err) // every value is of a type that it takes
	}
	return m
}

// descriptors returns the schemas that this program is linked with, options and all.
func descriptors() (files []proto.Message) {
	for _, m := range []proto.Message{
		new(descriptorpb.FileOptions), new(etcdserverpb.RangeResponse), new(tracepb.Span), new(structpb.Value), new(mvccpb.KeyValue),
	} {
		files = append(files, protodesc.ToFileDescriptorProto(m.ProtoReflect().Descriptor().ParentFile()))
	}
	return files
}
