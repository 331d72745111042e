package trial

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	// The peers register themselves, so they are in place until a trial replaces them.
	_ "github.com/mostynb/go-grpc-compression/snappy"
	_ "github.com/mostynb/go-grpc-compression/zstd"
	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // a peer too
	"google.golang.org/grpc/stats"

	"github.com/rebuf/rebuf/compress/gzip"
	"github.com/rebuf/rebuf/compress/snappy"
	"github.com/rebuf/rebuf/compress/zstd"
)

// Compression is a compressor's name on the wire.
type Compression string

// Every implementation runs at its own default level.
const (
	Uncompressed Compression = ""
	Gzip         Compression = gzip.Name
	Zstd         Compression = zstd.Name
	Snappy       Compression = snappy.Name
)

func (c Compression) String() string { return cmp.Or(string(c), "none") }

// compressWith makes the client compress, and a server answers in kind. It may
// change gRPC's registry, so it comes before the first use of gRPC.
func (st *stack) compressWith(format Compression) error {
	if format == Uncompressed {
		return nil
	}
	st.dialOptions = append(st.dialOptions, grpc.WithDefaultCallOptions(grpc.UseCompressor(string(format))))
	if !st.ownCompressors {
		return nil
	}
	return errors.Join(gzip.Register(), zstd.Register(), snappy.Register())
}

// maxSizingCalls bounds the time that compressedShare spends on a mix.
const maxSizingCalls = 32

// compressedShare sizes the same messages for every contender. It has its own
// connection, since a stats handler would add to the cost of the measured calls.
func (e *grpcEcho) compressedShare(ctx context.Context) (float64, error) {
	var counter sizeCounter
	calls := min(max(len(e.app.requests.sizes), len(e.app.responses.sizes)), maxSizingCalls)
	if err := e.callOnNewConnection(ctx, calls, grpc.WithStatsHandler(&counter)); err != nil {
		return 0, err
	}
	return float64(counter.compressed.Load()) / float64(max(counter.encoded.Load(), 1)), nil
}

// A sizeCounter adds up messages in both directions.
type sizeCounter struct {
	encoded, compressed atomic.Int64
}

func (c *sizeCounter) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.InPayload:
		c.encoded.Add(int64(event.Length))
		c.compressed.Add(int64(event.CompressedLength))
	case *stats.OutPayload:
		c.encoded.Add(int64(event.Length))
		c.compressed.Add(int64(event.CompressedLength))
	}
}

func (*sizeCounter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*sizeCounter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*sizeCounter) HandleConn(context.Context, stats.ConnStats)                       {}
