package rebuf_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/testutil"
)

// post sends an encoded request from a plain HTTP/2 client, which makes a frame
// of each Read. The rig must use TLS.
func (g *rig) post(encoded []byte, reads func(io.Reader) io.Reader) (reply []byte, _ codes.Code) {
	g.Helper()
	framed := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(encoded))), encoded...)
	req, err := http.NewRequestWithContext(g.Context(), http.MethodPost, "https://"+g.conn.Target()+callMethod, reads(bytes.NewReader(framed)))
	g.must(err)
	req.Header.Set("Content-Type", "application/grpc")
	_, clientTLS := certificate()
	transport := &http.Transport{TLSClientConfig: clientTLS.Clone(), ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	resp, err := transport.RoundTrip(req)
	g.must(err)
	defer resp.Body.Close()
	reply, err = io.ReadAll(resp.Body)
	g.must(err)
	code, err := strconv.Atoi(resp.Header.Get("Grpc-Status") + resp.Trailer.Get("Grpc-Status"))
	g.must(err)
	return reply[min(len(reply), 5):], codes.Code(code)
}

func whole(r io.Reader) io.Reader { return r }

func lengthDelimited(number protowire.Number, contents []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), contents)
}

func TestServerAgreesWithTheLibrary(t *testing.T) {
	g := newRig(t)
	g.tls = true
	g.start(handlers{call: func(_ context.Context, req *blob) (*blob, error) {
		if data := req.GetData(); len(data) >= 1<<10 && cap(data) != len(data) {
			t.Error("a payload's capacity shows earlier bytes")
		}
		return req, nil
	}})
	payload := lengthDelimited(2, testutil.Pattern(1, 5000))
	for _, c := range []struct {
		name  string
		input []byte
	}{
		{"full", slices.Concat([]byte{8, 1}, payload, lengthDelimited(3, []byte("note")))},
		{"sparse after full", lengthDelimited(2, make([]byte, 4500))},
		{"empty", nil},
		{"invalid UTF-8", slices.Concat(payload, lengthDelimited(3, []byte{0xff}))},
		{"an empty string last", slices.Concat(payload, lengthDelimited(3, nil))},
		{"a payload overwritten", slices.Concat(payload, lengthDelimited(2, nil))},
		{"unknown fields", slices.Concat(lengthDelimited(9, payload), payload, []byte{16, 1})},
		{"truncated", payload[:4000]},
	} {
		for _, reads := range []func(io.Reader) io.Reader{whole, iotest.OneByteReader} {
			testutil.Churn(g.pool)
			var decoded blob
			err := proto.Unmarshal(c.input, &decoded)
			want, _ := proto.Marshal(&decoded)
			if reply, code := g.post(c.input, reads); (code == codes.OK) != (err == nil) || err == nil && !bytes.Equal(reply, want) {
				t.Errorf("%s: %v and %d bytes, want %v and %d", c.name, code, len(reply), err, len(want))
			}
		}
	}
}

func TestLyingLengthIsRefusedBeforeAnyAllocation(t *testing.T) {
	g := newRig(t)
	g.tls = true
	g.start(handlers{call: echo})
	lie := append(protowire.AppendVarint([]byte{2<<3 | 2}, 1<<30), make([]byte, payloadSize)...)
	allocated := testutil.BytesPerRun(1, func() {
		if _, code := g.post(lie, whole); code != codes.Internal {
			t.Errorf("code = %v", code)
		}
	})
	if allocated > 8<<20 {
		t.Errorf("%d bytes allocated", allocated)
	}
}
