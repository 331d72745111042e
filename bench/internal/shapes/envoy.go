package shapes

import (
	"fmt"
	"math/rand/v2"
	"time"

	clusterpb "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corepb "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointpb "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Resources are the small messages that an xDS server packs by the thousand.
var Resources = []Shape{
	{Name: "envoy-cluster", Make: many(1000, cluster), OnePiece: true},
	{Name: "envoy-endpoints", Make: many(1000, endpoints), OnePiece: true},
}

func serviceName(random *rand.Rand) string {
	return fmt.Sprintf("outbound|%d||service-%d.team-%d.svc.cluster.local", pick(random, 80, 443, 8080), random.IntN(1e4), random.IntN(20))
}

func cluster(random *rand.Rand) proto.Message {
	name, limit := serviceName(random), func() *wrapperspb.UInt32Value { return wrapperspb.UInt32(uint32(1 + random.IntN(1<<14))) }
	return &clusterpb.Cluster{
		Name: name, ConnectTimeout: durationpb.New(10 * time.Second), LbPolicy: clusterpb.Cluster_LEAST_REQUEST,
		ClusterDiscoveryType: &clusterpb.Cluster_Type{Type: clusterpb.Cluster_EDS},
		EdsClusterConfig: &clusterpb.Cluster_EdsClusterConfig{ServiceName: name, EdsConfig: &corepb.ConfigSource{
			ConfigSourceSpecifier: &corepb.ConfigSource_Ads{Ads: new(corepb.AggregatedConfigSource)}, ResourceApiVersion: corepb.ApiVersion_V3,
		}},
		CircuitBreakers: &clusterpb.CircuitBreakers{Thresholds: []*clusterpb.CircuitBreakers_Thresholds{
			{MaxConnections: limit(), MaxPendingRequests: limit(), MaxRequests: limit(), MaxRetries: limit(), TrackRemaining: true},
		}},
		OutlierDetection: &clusterpb.OutlierDetection{Consecutive_5Xx: wrapperspb.UInt32(5), Interval: durationpb.New(30 * time.Second)},
		Metadata: &corepb.Metadata{FilterMetadata: map[string]*structpb.Struct{"mesh": {Fields: map[string]*structpb.Value{
			"team": structpb.NewStringValue(fmt.Sprint("team-", random.IntN(20))), "tier": structpb.NewNumberValue(float64(random.IntN(3))),
		}}}},
	}
}

func endpoints(random *rand.Rand) proto.Message {
	assignment := &endpointpb.ClusterLoadAssignment{ClusterName: serviceName(random)}
	for _, zone := range []string{"west-a", "west-b"} {
		group := &endpointpb.LocalityLbEndpoints{Locality: &corepb.Locality{Region: "west", Zone: zone}, LoadBalancingWeight: wrapperspb.UInt32(1)}
		for range 2 + random.IntN(4) {
			address := &corepb.SocketAddress{
				Address: fmt.Sprintf("10.%d.%d.%d", random.IntN(256), random.IntN(256), random.IntN(256)), PortSpecifier: &corepb.SocketAddress_PortValue{PortValue: 8080},
			}
			group.LbEndpoints = append(group.LbEndpoints, &endpointpb.LbEndpoint{
				HealthStatus: corepb.HealthStatus_HEALTHY, LoadBalancingWeight: wrapperspb.UInt32(1),
				HostIdentifier: &endpointpb.LbEndpoint_Endpoint{Endpoint: &endpointpb.Endpoint{
					Address: &corepb.Address{Address: &corepb.Address_SocketAddress{SocketAddress: address}},
				}},
			})
		}
		assignment.Endpoints = append(assignment.Endpoints, group)
	}
	return assignment
}
