package services

import (
	"bytes"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	clusterpb "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corepb "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointpb "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	tlspb "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discoverypb "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	sotw "github.com/envoyproxy/go-control-plane/pkg/client/sotw/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	xdsserver "github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rebuf/rebuf/internal/testutil"
)

const xdsVersions = 3

// xdsNode is the client. The server keeps it from a stream's first request, and finds its snapshot by it.
var xdsNode = &corepb.Node{Id: "sidecar", Locality: &corepb.Locality{Region: "west"}}

// An xdsType is one type of resource. Its function makes the resource of a name from a seed.
type xdsType struct {
	url   string
	count int
	build func(name string, seed int) types.Resource
}

var xdsTypes = []xdsType{
	{resource.ClusterType, 1000, newCluster},
	{resource.EndpointType, 1000, newEndpoints},
	{resource.SecretType, 12, newSecret},
}

func newCluster(name string, seed int) types.Resource {
	return &clusterpb.Cluster{
		Name:                 name,
		ConnectTimeout:       durationpb.New(time.Duration(seed) * time.Millisecond),
		ClusterDiscoveryType: &clusterpb.Cluster_Type{Type: clusterpb.Cluster_EDS},
		EdsClusterConfig: &clusterpb.Cluster_EdsClusterConfig{EdsConfig: &corepb.ConfigSource{
			ConfigSourceSpecifier: &corepb.ConfigSource_Ads{Ads: new(corepb.AggregatedConfigSource)},
		}},
		Metadata: &corepb.Metadata{FilterMetadata: map[string]*structpb.Struct{"mesh": {Fields: map[string]*structpb.Value{
			"team": structpb.NewStringValue(fmt.Sprint("team-", seed%20)),
			"tier": structpb.NewNumberValue(float64(seed % 3)),
		}}}},
	}
}

func newEndpoints(name string, seed int) types.Resource {
	group := &endpointpb.LocalityLbEndpoints{Locality: &corepb.Locality{Region: "west"}, Priority: uint32(seed)}
	for i := range seed % 8 {
		address := &corepb.SocketAddress{
			Address:       fmt.Sprintf("192.0.2.%d", (seed+i)%256),
			PortSpecifier: &corepb.SocketAddress_PortValue{PortValue: 8080},
		}
		group.LbEndpoints = append(group.LbEndpoints, &endpointpb.LbEndpoint{
			HostIdentifier: &endpointpb.LbEndpoint_Endpoint{Endpoint: &endpointpb.Endpoint{
				Address: &corepb.Address{Address: &corepb.Address_SocketAddress{SocketAddress: address}},
			}},
		})
	}
	return &endpointpb.ClusterLoadAssignment{ClusterName: name, Endpoints: []*endpointpb.LocalityLbEndpoints{group}}
}

// newSecret makes resources of 1 to 128 KiB, which are payloads once they are packed.
func newSecret(name string, seed int) types.Resource {
	bundle := &corepb.DataSource_InlineBytes{InlineBytes: testutil.Pattern(seed, 1<<10<<(seed%8))}
	return &tlspb.Secret{Name: name, Type: &tlspb.Secret_ValidationContext{
		ValidationContext: &tlspb.CertificateValidationContext{TrustedCa: &corepb.DataSource{Specifier: bundle}},
	}}
}

// at returns the resources of a version, by name. Each version drops one, adds one, and changes a third.
func (x xdsType) at(version int) map[string]types.Resource {
	resources := make(map[string]types.Resource)
	for i := version; i < version+x.count; i++ {
		name, seed := fmt.Sprintf("service-%d.svc.cluster.local", i), i
		if i%3 == 0 {
			seed += version * (x.count + 1)
		}
		resources[name] = x.build(name, seed)
	}
	return resources
}

// check compares packed resources with those of a version: as messages, and byte for byte, since clients hash them.
func (x xdsType) check(t *testing.T, version int, packed []*anypb.Any) {
	t.Helper()
	missing := x.at(version)
	for _, item := range packed {
		got, err := item.UnmarshalNew()
		must(t, err)
		name := cache.GetResourceName(got)
		want := missing[name]
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(want)
		must(t, err)
		if item.TypeUrl != x.url || !proto.Equal(got, want) || !bytes.Equal(item.Value, encoded) {
			t.Fatalf("version %d of %s: %q is wrong, repeated or unknown", version, x.url, name)
		}
		delete(missing, name)
	}
	if len(missing) > 0 {
		t.Fatalf("version %d of %s lacks %d resources", version, x.url, len(missing))
	}
}

// controlPlane is go-control-plane's aggregated discovery service, over its snapshot cache.
type controlPlane struct {
	snapshots cache.SnapshotCache
	conn      *grpc.ClientConn
}

func startControlPlane(t *testing.T) controlPlane {
	t.Helper()
	snapshots := cache.NewSnapshotCache(false, cache.IDHash{}, nil)
	conn := connect(t, stock(t), stock(t), func(srv *grpc.Server, listener net.Listener) error {
		discoverypb.RegisterAggregatedDiscoveryServiceServer(srv, xdsserver.NewServer(t.Context(), snapshots, nil))
		return srv.Serve(listener)
	})
	return controlPlane{snapshots, conn}
}

func (c controlPlane) publish(t *testing.T, version int) {
	t.Helper()
	resources := make(map[string][]types.Resource)
	for _, x := range xdsTypes {
		resources[x.url] = slices.Collect(maps.Values(x.at(version)))
	}
	snapshot, err := cache.NewSnapshot(strconv.Itoa(version), resources)
	must(t, err)
	must(t, c.snapshots.SetSnapshot(t.Context(), xdsNode.Id, snapshot))
}

// The client is go-control-plane's own. Every response is kept, and checked only after the last.
func TestXDSSendsTheStateOfTheWorld(t *testing.T) {
	eachLevel(t, func(t *testing.T, _ level) {
		c := startControlPlane(t)
		clients := make([]sotw.ADSClient, len(xdsTypes))
		for i, x := range xdsTypes {
			clients[i] = sotw.NewADSClient(t.Context(), xdsNode, x.url)
			must(t, clients[i].InitConnect(c.conn))
		}
		var received [xdsVersions][]*sotw.Response
		for version := range xdsVersions {
			c.publish(t, version)
			for _, client := range clients {
				response, err := client.Fetch()
				must(t, err)
				must(t, client.Ack())
				received[version] = append(received[version], response)
			}
			testutil.RunFinalizers(t)
		}
		for version, responses := range received {
			for i, x := range xdsTypes {
				x.check(t, version, responses[i].Resources)
			}
		}
	})
}

// The client keeps a resource until a later response replaces or removes it, so it holds parts of each.
func TestXDSSendsDeltas(t *testing.T) {
	eachLevel(t, func(t *testing.T, _ level) {
		c := startControlPlane(t)
		stream, err := discoverypb.NewAggregatedDiscoveryServiceClient(c.conn).DeltaAggregatedResources(t.Context())
		must(t, err)
		held := make(map[string]map[string]*anypb.Any) // by type, then by name
		for _, x := range xdsTypes {
			held[x.url] = make(map[string]*anypb.Any)
			must(t, stream.Send(&discoverypb.DeltaDiscoveryRequest{Node: xdsNode, TypeUrl: x.url}))
		}
		for version := range xdsVersions {
			c.publish(t, version)
			for range xdsTypes {
				delta, err := stream.Recv()
				must(t, err)
				for _, changed := range delta.Resources {
					held[delta.TypeUrl][changed.Name] = changed.Resource
				}
				for _, name := range delta.RemovedResources {
					delete(held[delta.TypeUrl], name)
				}
				must(t, stream.Send(&discoverypb.DeltaDiscoveryRequest{TypeUrl: delta.TypeUrl, ResponseNonce: delta.Nonce}))
			}
			testutil.RunFinalizers(t)
			for _, x := range xdsTypes {
				x.check(t, version, slices.Collect(maps.Values(held[x.url])))
			}
		}
	})
}
