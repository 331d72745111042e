package rebuftest_test

import (
	"bytes"
	"os"
	"runtime"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
	"github.com/rebuf/rebuf/internal/testutil"
	"github.com/rebuf/rebuf/rebuftest"
)

func TestMemoryIsBounded(t *testing.T) {
	const each, slack = 1 << 20, 8 << 20
	for name, use := range map[string]func(*testing.T, *rebuf.Recycler){
		"released": func(_ *testing.T, r *rebuf.Recycler) { r.NewBuffer(each).Release() },
		"abandoned": func(t *testing.T, r *rebuf.Recycler) {
			_, scope := r.NewScope(t.Context())
			defer scope.Close()
			scope.Hold(r.NewBuffer(each))
			scope.Abandon()
		},
		"never freed by gRPC": func(t *testing.T, r *rebuf.Recycler) {
			buf := r.NewBuffer(each)
			defer buf.Release()
			_, err := r.Codec().Marshal(&testpb.Blob{Data: buf.Freeze()})
			must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			before := testutil.LiveHeap()
			s := &subject{TB: t}
			r := rebuftest.New(s)
			for range (rebuftest.MaxWardBytes + 2*slack) / each {
				use(t, r)
			}
			if held := testutil.LiveHeap() - before; held > rebuftest.MaxWardBytes+slack {
				t.Errorf("%d bytes are held during the test", held)
			}
			s.wantSilence()
			if held := testutil.LiveHeap() - before; held > slack {
				t.Errorf("%d bytes are held after the test", held)
			}
			runtime.KeepAlive(r)
		})
	}
}

func TestMappingsAreBounded(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("mappings are counted through /proc")
	}
	mappings := func() int {
		maps, err := os.ReadFile("/proc/self/maps")
		must(t, err)
		return bytes.Count(maps, []byte("\n"))
	}
	const slack = 500
	before := mappings()
	s := &subject{TB: t}
	r := rebuftest.New(s)
	cache := make([]rebuf.Buffer, rebuftest.MaxWardRegions+slack)
	for i := range cache {
		cache[i] = r.NewBuffer(1)
		cache[i].Freeze()
	}
	if added := mappings() - before; added < rebuftest.MaxWardRegions || added > 2*rebuftest.MaxWardRegions+slack {
		t.Errorf("%d frozen buffers added %d mappings", len(cache), added)
	}

	cache[0].Freeze()[0]++ // has lost its trap, but is still checked
	for _, buf := range cache {
		buf.Release()
	}
	s.wantReport("after they were frozen")
	if left := mappings() - before; left > slack {
		t.Errorf("%d mappings are left after the test", left)
	}
}

func TestBytesLeaveTheQuarantinePoisoned(t *testing.T) {
	r := rebuftest.New(t)
	buf := makeBuffer(r)
	data := buf.Bytes()
	buf.Release()
	r.NewBuffer(rebuftest.MaxWardBytes).Release()
	wantPoison(t, data)
}
