package neighbours

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"
	"testing"

	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/pool"
)

func TestReverseProxyReusesBuffers(t *testing.T) {
	const clients, requestsEach, bodySize = 4, 25, 200_000
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		seed, err := strconv.Atoi(req.URL.RawQuery)
		if err == nil {
			_, err = w.Write(testutil.Pattern(seed, bodySize))
		}
		if err != nil {
			t.Error(err)
		}
	}))
	defer backend.Close()
	p, err := pool.New()
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: backend.Listener.Addr().String()})
	proxy.BufferPool = p.ProxyBuffers(32 << 10)
	front := httptest.NewServer(proxy)

	fetch := func(seed int) {
		resp, err := front.Client().Get(front.URL + "?" + strconv.Itoa(seed))
		if err != nil {
			t.Error(err)
			return
		}
		defer resp.Body.Close()
		if got, err := io.ReadAll(resp.Body); !bytes.Equal(got, testutil.Pattern(seed, bodySize)) {
			t.Errorf("response %d: %d wrong bytes, %v", seed, len(got), err)
		}
	}
	var fetching sync.WaitGroup
	for client := range clients {
		fetching.Go(func() {
			for request := range requestsEach {
				fetch(client*requestsEach + request)
			}
		})
	}
	fetching.Wait()
	front.Close()

	var hits, misses uint64
	for _, class := range p.Stats().Classes {
		hits, misses = hits+class.Hits, misses+class.Misses
	}
	// A search can miss a buffer that is being put back, so misses get some room.
	if hits+misses != clients*requestsEach || misses > 4*clients {
		t.Errorf("%d hits and %d misses, for %d responses to %d clients", hits, misses, clients*requestsEach, clients)
	}
}
