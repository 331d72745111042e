package services

import (
	"bytes"
	"fmt"
	"net/url"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/testutil"
)

const etcdPrefix = "/registry/"

// etcd is a cluster of one member, with that project's client. The server forces a codec of its
// own, so Install changes the client's codec and the pool of both.
type etcd struct {
	*clientv3.Client
	// stored is what the server should have, in order of key, and history the events that led to it.
	stored   []*mvccpb.KeyValue
	history  []*mvccpb.Event
	revision int64
}

func startEtcd(t *testing.T) *etcd {
	t.Helper()
	loopback := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config := embed.NewConfig()
	config.Dir = t.TempDir()
	config.ListenClientUrls, config.AdvertiseClientUrls = loopback, loopback
	config.ListenPeerUrls, config.AdvertisePeerUrls = loopback, loopback
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.EnableGRPCGateway = false // it would dial port 0
	config.UnsafeNoFsync = true
	config.TickMs, config.ElectionMs = 10, 100 // the member must elect itself before it serves
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	server, err := embed.StartEtcd(config)
	must(t, err)
	t.Cleanup(server.Close)
	<-server.Server.ReadyNotify()

	client, err := clientv3.New(clientv3.Config{Endpoints: []string{server.Clients[0].Addr().String()}, Logger: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return &etcd{Client: client, revision: 1}
}

// etcdValueSizes are those of a few hundred small values, of values on each side of the sizes at
// which rebuf changes its method, and of one of many frames.
func etcdValueSizes() []int {
	var sizes []int
	for i := range 200 {
		sizes = append(sizes, 3*i)
	}
	return append(sizes, 1<<10-1, 1<<10, 16<<10-1, 16<<10, 40<<10, 600<<10)
}

// putAll gives every key a new value, and checks the previous one that Put returns.
func (e *etcd) putAll(t *testing.T) {
	t.Helper()
	for i, size := range etcdValueSizes() {
		e.revision++
		kv := &mvccpb.KeyValue{
			Key: fmt.Appendf(nil, "%s%04d", etcdPrefix, i), Value: testutil.Pattern(int(e.revision), size),
			CreateRevision: e.revision, ModRevision: e.revision, Version: 1,
		}
		var previous *mvccpb.KeyValue
		if i < len(e.stored) {
			previous, e.stored[i] = e.stored[i], kv
			kv.CreateRevision, kv.Version = previous.CreateRevision, previous.Version+1
		} else {
			e.stored = append(e.stored, kv)
		}
		e.history = append(e.history, &mvccpb.Event{Kv: kv, PrevKv: previous})

		reply, err := e.Put(t.Context(), string(kv.Key), string(kv.Value), clientv3.WithPrevKV())
		must(t, err)
		if !proto.Equal(reply.PrevKv, previous) {
			t.Fatalf("Put of %s returned the wrong previous value", kv.Key)
		}
	}
}

// deleteAll deletes every key in one revision.
func (e *etcd) deleteAll(t *testing.T) {
	t.Helper()
	reply, err := e.Delete(t.Context(), etcdPrefix, clientv3.WithPrefix(), clientv3.WithPrevKV())
	must(t, err)
	wantMessages(t, "the deleted values", reply.PrevKvs, e.stored)
	e.revision++
	for _, kv := range e.stored {
		tombstone := &mvccpb.KeyValue{Key: kv.Key, ModRevision: e.revision}
		e.history = append(e.history, &mvccpb.Event{Type: mvccpb.Event_DELETE, Kv: tombstone, PrevKv: kv})
	}
	e.stored = nil
}

func (e *etcd) getAll(t *testing.T) []*mvccpb.KeyValue {
	t.Helper()
	reply, err := e.Get(t.Context(), etcdPrefix, clientv3.WithPrefix())
	must(t, err)
	return reply.Kvs
}

func TestEtcdPutsAndGets(t *testing.T) {
	eachLevel(t, func(t *testing.T, _ level) {
		e := startEtcd(t)
		for range 2 {
			e.putAll(t)
			wantMessages(t, "the range", e.getAll(t), e.stored)
		}
		must(t, concurrently(e.stored, func(want *mvccpb.KeyValue) error {
			reply, err := e.Get(t.Context(), string(want.Key))
			if err == nil && (len(reply.Kvs) != 1 || !proto.Equal(reply.Kvs[0], want)) {
				return fmt.Errorf("wrong reply to a Get of %s", want.Key)
			}
			return err
		}))

		// Only the server's own codec counts these, so they show that Install has left it in place.
		const large = 600 << 10
		for _, name := range []string{"etcd_network_client_grpc_received_bytes_total", "etcd_network_client_grpc_sent_bytes_total"} {
			if got := counter(t, name); got < large {
				t.Errorf("%s = %v, want at least %d", name, got, large)
			}
		}
	})
}

// counter returns the value of a Prometheus counter that has no labels.
func counter(t *testing.T, name string) float64 {
	t.Helper()
	families, err := prometheus.DefaultGatherer.Gather()
	must(t, err)
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	return 0
}

// The client queues what a watch receives, so each event is read long after later ones have arrived.
func TestEtcdWatches(t *testing.T) {
	eachLevel(t, func(t *testing.T, _ level) {
		e := startEtcd(t)
		live := e.Watch(t.Context(), etcdPrefix, clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithCreatedNotify())
		if first := <-live; !first.Created {
			t.Fatalf("the watch was not created: %v", first.Err())
		}
		for range 2 {
			e.putAll(t)
			testutil.RunFinalizers(t)
		}
		e.deleteAll(t)
		// This one gets many events in each message.
		replay := e.Watch(t.Context(), etcdPrefix, clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithRev(1))

		replayed := receiveEvents(t, replay, len(e.history))
		wantMessages(t, "the live events", receiveEvents(t, live, len(e.history)), e.history)
		wantMessages(t, "the replayed events", replayed, e.history)
	})
}

func receiveEvents(t *testing.T, watch clientv3.WatchChan, count int) []*mvccpb.Event {
	t.Helper()
	var events []*mvccpb.Event
	for len(events) < count {
		reply, open := <-watch
		must(t, reply.Err())
		if !open {
			t.Fatalf("the watch ended after %d events, want %d", len(events), count)
		}
		events = append(events, reply.Events...)
	}
	return events
}

// A cache keeps values and drops the replies that they came in. In bulk the collector then hands
// back the payloads of other replies, and must hand back none of those that are kept.
func TestEtcdKeptValuesStayIntact(t *testing.T) {
	eachLevel(t, func(t *testing.T, l level) {
		e := startEtcd(t)
		e.putAll(t)
		var kept, want [][]byte
		for i, kv := range e.getAll(t) {
			kept, want = append(kept, kv.Value), append(want, e.stored[i].Value)
		}

		e.putAll(t)
		const leastReplies = 4
		replies := 0
		testutil.CollectUntil(t, "later replies have reused payloads", func() bool {
			wantMessages(t, "the range", e.getAll(t), e.stored)
			replies++
			return replies >= leastReplies && (!l.bulk || l.recycler.Stats().Reclaim.Hits >= leastReplies)
		})
		for i := range want {
			if !bytes.Equal(kept[i], want[i]) {
				t.Errorf("the kept value of %s has changed", e.stored[i].Key)
			}
		}
	})
}
