package neighbours

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/internal/testpb"
)

const gatewayRequests = 8

// get passes the body of a successful response to read.
func (g gateway) get(ctx context.Context, path string, header http.Header, read func(io.Reader) error) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, g.front.URL+path, nil)
	if err != nil {
		return err
	}
	req.Header = header
	resp, err := g.front.Client().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, resp.Status)
	}
	return read(resp.Body)
}

// getMany makes gatewayRequests requests at once, each with an id of its own in path.
// The gateway derives every call's context with WithCancel, and for those that this gives
// a timeout header, with WithTimeout too. Neither may keep a reply from being borrowed.
func (g gateway) getMany(t *testing.T, path string, read func(body io.Reader, id int64) error) {
	var getting sync.WaitGroup
	for i := range int64(gatewayRequests) {
		id, header := i*partsPerStream, http.Header{}
		if i%2 == 1 {
			header.Set("Grpc-Timeout", "1H")
		}
		getting.Go(func() {
			readOwn := func(body io.Reader) error { return read(body, id) }
			if err := g.get(t.Context(), fmt.Sprintf(path, id), header, readOwn); err != nil {
				t.Error(err)
			}
		})
	}
	getting.Wait()
}

func checkJSON(text []byte, id int64) error {
	var got testpb.Blob
	if err := protojson.Unmarshal(text, &got); err != nil {
		return fmt.Errorf("blob %d: %w", id, err)
	}
	if !proto.Equal(&got, patternBlob(id)) {
		return fmt.Errorf("blob %d came back changed", id)
	}
	return nil
}

// checkParts reads a stream's messages, but not its end.
func checkParts(lines *json.Decoder, id int64) error {
	for part := range int64(partsPerStream) {
		var line struct{ Result json.RawMessage }
		if err := lines.Decode(&line); err != nil {
			return err
		}
		if err := checkJSON(line.Result, id+part); err != nil {
			return err
		}
	}
	return nil
}

func TestGatewayRecyclesUnaryReplies(t *testing.T) {
	eachGateway(t, testpb.Blobs_Call_FullMethodName, func(t *testing.T, g gateway) {
		g.getMany(t, "/blobs/%d", func(body io.Reader, id int64) error {
			text, err := io.ReadAll(body)
			return errors.Join(err, checkJSON(text, id))
		})
		stats := g.finish(testpb.Blobs_Call_FullMethodName)
		if stats.Recycled != gatewayRequests {
			t.Errorf("want %d calls recycled, got %+v", gatewayRequests, stats)
		}
		if stats.RecycledBytes != gatewayRequests*payloadSize {
			t.Errorf("want every payload recycled, got %+v", stats)
		}
	})
}

func TestGatewayRecyclesStreamedReplies(t *testing.T) {
	eachGateway(t, testpb.Blobs_Download_FullMethodName, func(t *testing.T, g gateway) {
		g.getMany(t, "/blobs/%d/parts", func(body io.Reader, id int64) error {
			lines := json.NewDecoder(body)
			if err := checkParts(lines, id); err != nil {
				return err
			}
			if lines.More() {
				return fmt.Errorf("stream %d goes on after its last part", id)
			}
			return nil
		})
		stats := g.finish(testpb.Blobs_Download_FullMethodName)
		if stats.Recycled != gatewayRequests {
			t.Errorf("want %d calls recycled, got %+v", gatewayRequests, stats)
		}
		if stats.RecycledBytes != gatewayRequests*(partsPerStream-1)*payloadSize {
			t.Errorf("want every payload recycled but each stream's last, got %+v", stats)
		}
	})
}

func TestGatewayStreamRecyclesUntilItsReaderHangsUp(t *testing.T) {
	eachGateway(t, testpb.Blobs_Download_FullMethodName, func(t *testing.T, g gateway) {
		must(t, g.get(t.Context(), "/blobs/0/parts?note="+stall, http.Header{}, func(body io.Reader) error {
			return checkParts(json.NewDecoder(body), 0)
		}))
		stats := g.finish(testpb.Blobs_Download_FullMethodName)
		if stats.RecycledBytes != (partsPerStream-1)*payloadSize {
			t.Errorf("want every payload recycled but the last, got %+v", stats)
		}
		if borrowed := g.recycler.Stats().BorrowedBytes; borrowed != 0 {
			t.Errorf("%d bytes are still borrowed, want none", borrowed)
		}
	})
}
