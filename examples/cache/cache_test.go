package main

import (
	"bytes"
	"context"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/examples/cache/cachepb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebuftest"
)

const valueSize = 1 << 20

// A fixture is a cache with room for two values, under the lifetime checker, and
// a stock client of it.
type fixture struct {
	*testing.T
	cache  *cache
	client cachepb.CacheClient
	stall  sync.Mutex // while it is held, the client receives nothing
}

type stallingConn struct {
	net.Conn
	stall *sync.Mutex
}

func (c stallingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.stall.Lock()
	defer c.stall.Unlock()
	return n, err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) *fixture {
	r := rebuftest.New(t, rebuf.WithScopes(scopedMethods...))
	f := &fixture{T: t, cache: newCache(r, 2*valueSize+1000)}
	t.Cleanup(f.cache.empty)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(r.ServerOptions()...)
	cachepb.RegisterCacheServer(server, f.cache)
	go server.Serve(listener) //nolint:errcheck // a failure shows in the calls
	t.Cleanup(server.GracefulStop)

	conn, err := grpc.NewClient(listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(64<<10), // so that most of a stalled response stays in the server
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			return stallingConn{conn, &f.stall}, err
		}))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	f.client = cachepb.NewCacheClient(conn)
	return f
}

func (f *fixture) put(key string, value []byte) {
	if _, err := f.client.Put(f.Context(), &cachepb.PutRequest{Key: key, Value: value}); err != nil {
		f.Errorf("Put(%q): %v", key, err)
	}
}

func (f *fixture) get(key string) ([]byte, codes.Code) {
	resp, err := f.client.Get(f.Context(), &cachepb.GetRequest{Key: key})
	return resp.GetValue(), status.Code(err)
}

func (f *fixture) wantValue(key string, want []byte) {
	if got, code := f.get(key); code != codes.OK || !bytes.Equal(got, want) {
		f.Errorf("Get(%q) = %d bytes, %v; want the %d that were stored", key, len(got), code, len(want))
	}
}

func (f *fixture) wantAbsent(key string) {
	if _, code := f.get(key); code != codes.NotFound {
		f.Errorf("Get(%q) = %v, want NotFound", key, code)
	}
}

// evictInFlight empties the cache while a response with key's value, sent by
// reference, is queued in the server. It calls meanwhile before letting it go.
func (f *fixture) evictInFlight(key string, want []byte, meanwhile func()) {
	f.wantAbsent("connect first")
	var receiving sync.WaitGroup
	defer receiving.Wait()
	f.stall.Lock()
	defer f.stall.Unlock()
	receiving.Go(func() { f.wantValue(key, want) })
	testutil.Eventually(f, "the value to be sent by reference", func() bool {
		return f.cache.recycler.Stats().Methods[cachepb.Cache_Get_FullMethodName].ReferencedBytes == valueSize
	})
	f.cache.empty()
	meanwhile()
}

func TestEvictsTheLeastRecentlyUsed(t *testing.T) {
	f := start(t)
	a, b, c := testutil.Pattern(1, valueSize), testutil.Pattern(2, valueSize), testutil.Pattern(3, valueSize)
	f.put("a", c)
	f.put("b", b)
	f.put("b", b)
	f.wantValue("a", c)
	f.put("c", c)
	f.wantAbsent("b")
	f.put("a", a)
	f.put("empty", nil)
	f.wantValue("a", a)
	f.wantValue("c", c)
	f.wantValue("empty", nil)

	_, err := f.client.Put(t.Context(), &cachepb.PutRequest{Key: "a", Value: make([]byte, 3*valueSize)})
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("Put of more than the capacity = %v, want ResourceExhausted", err)
	}
	f.wantValue("a", a)
}

func TestBufferOutlivesItsEviction(t *testing.T) {
	f := start(t)
	want := testutil.Pattern(1, valueSize)
	f.put("key", want)
	f.evictInFlight("key", want, func() {
		if _, cached := f.cache.lookup("key"); cached {
			t.Error("the value was not evicted")
		}
	})
}

func TestMappingOutlivesItsEviction(t *testing.T) {
	f := start(t)
	want, path := testutil.Pattern(1, valueSize), filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, want, 0o600))
	data, unmap, err := mapFile(path)
	must(t, err)
	var unmapped atomic.Bool
	must(t, f.cache.store("key", f.cache.recycler.Wrap(data, func() {
		unmap()
		unmapped.Store(true)
	})))

	f.evictInFlight("key", want, func() {
		if unmapped.Load() {
			t.Error("unmapped under a response in flight")
		}
	})
	testutil.Eventually(t, "the file to be unmapped", unmapped.Load)
}

func TestConcurrentEviction(t *testing.T) {
	f := start(t)
	var clients sync.WaitGroup
	for seed := range 4 {
		clients.Go(func() {
			key, want := strconv.Itoa(seed), testutil.Pattern(seed, valueSize)
			for range 10 {
				f.put(key, want)
				if got, code := f.get(key); code != codes.NotFound && !bytes.Equal(got, want) {
					t.Errorf("Get(%q) = %d wrong bytes, %v", key, len(got), code)
				}
			}
		})
	}
	clients.Wait()
}
