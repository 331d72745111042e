package main

import (
	"container/list"
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/examples/cache/cachepb"
)

var scopedMethods = []string{cachepb.Cache_Put_FullMethodName, cachepb.Cache_Get_FullMethodName}

// entryOverhead is charged for each entry, so that tiny ones are bounded too.
const entryOverhead = 256

// A cache keeps the most recently used values. It owns one handle to each, and
// every response in flight owns another, so eviction never has to wait.
type cache struct {
	cachepb.UnimplementedCacheServer
	recycler *rebuf.Recycler
	capacity int

	mu     sync.Mutex // guards the rest
	used   int
	byKey  map[string]*list.Element
	recent list.List // of entry, the newest first
}

type entry struct {
	key   string
	value rebuf.Buffer // frozen
}

func (e entry) cost() int { return len(e.key) + e.value.Len() + entryOverhead }

func newCache(r *rebuf.Recycler, capacity int) *cache {
	return &cache{recycler: r, capacity: capacity, byKey: map[string]*list.Element{}}
}

// Put copies the value, because the request's bytes are borrowed for this call.
func (c *cache) Put(_ context.Context, req *cachepb.PutRequest) (*cachepb.PutResponse, error) {
	value := c.recycler.NewDirtyBuffer(len(req.GetValue()))
	copy(value.Bytes(), req.GetValue())
	value.Freeze()
	if err := c.store(req.GetKey(), value); err != nil {
		return nil, err
	}
	return &cachepb.PutResponse{}, nil
}

// Get sends the cached bytes themselves. The scope releases their handle once
// gRPC has taken its own.
func (c *cache) Get(ctx context.Context, req *cachepb.GetRequest) (*cachepb.GetResponse, error) {
	value, ok := c.lookup(req.GetKey())
	if !ok {
		return nil, status.Errorf(codes.NotFound, "%q is not cached", req.GetKey())
	}
	return &cachepb.GetResponse{Value: rebuf.ScopeFrom(ctx).Hold(value)}, nil
}

// lookup returns a handle that the caller releases.
func (c *cache) lookup(key string) (rebuf.Buffer, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element, ok := c.byKey[key]
	if !ok {
		return rebuf.Buffer{}, false
	}
	c.recent.MoveToFront(element)
	return element.Value.(entry).value.Ref(), true // under the lock, or an eviction could come first
}

// store takes value's handle over, even if it fails.
func (c *cache) store(key string, value rebuf.Buffer) error {
	added := entry{key, value}
	cost := added.cost()
	if cost > c.capacity {
		value.Release()
		return status.Errorf(codes.ResourceExhausted, "%q needs %d bytes, and the cache holds %d", key, cost, c.capacity)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier, ok := c.byKey[key]; ok {
		c.evict(earlier)
	}
	for cost > c.capacity-c.used {
		c.evict(c.recent.Back())
	}
	c.byKey[key] = c.recent.PushFront(added)
	c.used += cost
	return nil
}

// empty evicts everything. A Wrap's callback runs only if it is released.
func (c *cache) empty() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.recent.Len() > 0 {
		c.evict(c.recent.Back())
	}
}

func (c *cache) evict(element *list.Element) {
	evicted := c.recent.Remove(element).(entry)
	delete(c.byKey, evicted.key)
	c.used -= evicted.cost()
	evicted.value.Release()
}
