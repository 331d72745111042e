package pool_test

import (
	"bytes"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

func ExamplePool_ProxyBuffers() {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "hello")
	}))
	defer backend.Close()
	p, err := pool.New()
	if err != nil {
		log.Panic(err)
	}

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: backend.Listener.Addr().String()})
	proxy.BufferPool = p.ProxyBuffers(32 << 10)

	response := httptest.NewRecorder()
	proxy.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(response.Body, p.Stats().IdleBytes >= 32<<10)
	// Output: hello true
}

func newProxyBuffers(t *testing.T, size int) *pool.ProxyBuffers {
	t.Helper()
	p, err := pool.New()
	if err != nil {
		t.Fatal(err)
	}
	return p.ProxyBuffers(size)
}

func TestProxyBuffersAreReusedWholeAndZeroed(t *testing.T) {
	buffers := newProxyBuffers(t, 33_000)
	first, second := buffers.Get(), buffers.Get()
	if &first[0] == &second[0] {
		t.Fatal("two owners got one buffer")
	}
	copy(first[:cap(first)], testutil.Pattern(1, cap(first)))
	buffers.Put(first[:5])
	buffers.Put(nil)

	again := buffers.Get()
	if len(again) != 33_000 || &again[0] != &first[0] {
		t.Errorf("got %d bytes at %p, want 33000 at %p", len(again), again, first)
	}
	if !bytes.Equal(again[:cap(again)], make([]byte, cap(again))) {
		t.Error("the buffer shows its last owner's bytes")
	}
}

func TestProxyBuffersAllocateNothingWhenWarm(t *testing.T) {
	testutil.SkipAllocationTest(t)
	var buffers httputil.BufferPool = newProxyBuffers(t, 32<<10)
	allocations := testing.AllocsPerRun(100, func() {
		first, second := buffers.Get(), buffers.Get()
		buffers.Put(first)
		buffers.Put(second)
	})
	if allocations != 0 {
		t.Errorf("%v allocations, want 0", allocations)
	}
}

func TestProxyBuffersNeedASize(t *testing.T) {
	for _, size := range []int{0, -1} {
		testutil.WantPanic(t, "not positive", func() { pool.Nop().ProxyBuffers(size) })
	}
}
