package trial

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"

	"github.com/rebuf/rebuf/examples/blobstore/blobs"
)

const storedName = "stored"

// transferFile sends a file up to blobstore's service and down again, over and
// over. Each upload is of the last download, so one checksum at the end covers
// every transfer without adding to the measured time.
func transferFile(ctx context.Context, spec Spec, network *loopback, st stack) (Sample, error) {
	want, err := checksum(spec.File)
	if err != nil {
		return Sample{}, err
	}
	root, err := os.OpenRoot(spec.ScratchDir)
	if err != nil {
		return Sample{}, err
	}
	defer root.Close()
	pair, err := network.startGRPC(st, 1, func(server *grpc.Server) {
		bytestream.RegisterByteStreamServer(server, blobs.NewServer(root, st.recycler))
	})
	if err != nil {
		return Sample{}, err
	}
	defer pair.stop()

	relay := fileRelay{client: blobs.NewClient(pair.conns[0], st.recycler), meter: newMeter(), dir: spec.ScratchDir, latest: spec.File}
	if err := relay.repeat(ctx, spec.Warmup); err != nil {
		return Sample{}, err
	}
	sample, err := relay.meter.measure(spec.CPUProfile, func() error {
		collections := spec.startQuota()
		err := relay.repeat(ctx, spec.Duration)
		for err == nil && collections.open() {
			err = relay.repeat(ctx, 0)
		}
		return err
	})
	if err != nil {
		return Sample{}, err
	}
	if sample.SHA256, err = checksum(relay.latest); err != nil {
		return Sample{}, err
	}
	if sample.SHA256 != want {
		return Sample{}, fmt.Errorf("%s came back with SHA-256 %s, want %s", spec.File, sample.SHA256, want)
	}
	return sample, nil
}

type fileRelay struct {
	client *blobs.Client
	meter  *meter
	dir    string // holds the server's copy and the client's
	latest string // the file to upload next
}

// repeat makes round trips for the duration, and at least one.
func (r *fileRelay) repeat(ctx context.Context, duration time.Duration) error {
	for deadline := time.Now().Add(duration); ; {
		start := time.Now()
		sent, err := r.upload(ctx)
		if err != nil {
			return err
		}
		received, err := r.download(ctx)
		if err != nil {
			return err
		}
		r.meter.record(time.Since(start), sent+received)
		if !time.Now().Before(deadline) {
			return nil
		}
	}
}

func (r *fileRelay) upload(ctx context.Context) (int64, error) {
	file, err := os.Open(r.latest)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return r.client.Put(ctx, storedName, file)
}

// download removes both copies once they have served. Overwriting them would
// make some file systems flush, and the trial would measure the disk.
func (r *fileRelay) download(ctx context.Context) (int64, error) {
	r.latest = filepath.Join(r.dir, "downloaded")
	if err := os.RemoveAll(r.latest); err != nil {
		return 0, err
	}
	file, err := os.Create(r.latest)
	if err != nil {
		return 0, err
	}
	n, err := r.client.Get(ctx, storedName, file)
	return n, errors.Join(err, file.Close(), os.Remove(filepath.Join(r.dir, storedName)))
}

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
