package neighbours

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/rebuf/rebuf/internal/testutil"
)

var python = flag.String("python", "", "absolute path of a Python that has testdata/requirements.txt installed")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startBlobstore builds the example, runs it on store, and returns its address.
func startBlobstore(t *testing.T, store string, flags ...string) string {
	binary := filepath.Join(t.TempDir(), "blobstore.exe")
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", binary, "./examples/blobstore")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	server := exec.CommandContext(t.Context(), binary, slices.Concat([]string{"serve", "-addr", "127.0.0.1:0"}, flags, []string{store})...)
	log, err := server.StderrPipe()
	must(t, err)
	must(t, server.Start())
	t.Cleanup(func() { server.Wait() }) //nolint:errcheck // the test's context kills it
	line, err := bufio.NewReader(log).ReadString('\n')
	if !strings.HasPrefix(line, "serving ") {
		t.Fatalf("blobstore printed %q, %v", line, err)
	}
	return strings.TrimSpace(line[strings.LastIndex(line, " "):])
}

// startRelay passes one connection on to server. Once that has closed, traffic
// returns the bytes that went each way.
func startRelay(t *testing.T, server string) (address string, traffic func() (up, down int64)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	var up, down int64
	var relaying sync.WaitGroup
	relaying.Go(func() {
		front, err := listener.Accept()
		if err != nil {
			return
		}
		defer front.Close()
		back, err := net.Dial("tcp", server)
		if err != nil {
			return // the client fails
		}
		defer back.Close()
		relaying.Go(func() { down, _ = io.Copy(front, back) })
		up, _ = io.Copy(back, front)
	})
	return listener.Addr().String(), func() (int64, int64) {
		relaying.Wait()
		return up, down
	}
}

func TestPythonClientOfBlobstore(t *testing.T) {
	if *python == "" {
		t.Skip("needs Python's grpcio: `make python` installs it and runs this test")
	}
	t.Run("plaintext", func(t *testing.T) { transferWithPython(t, nil, nil) })
	t.Run("TLS", func(t *testing.T) {
		identity, dir := testutil.NewIdentity("blobstore"), t.TempDir()
		certificate, key := filepath.Join(dir, "certificate"), filepath.Join(dir, "key")
		must(t, os.WriteFile(certificate, identity.Certificate, 0o600))
		must(t, os.WriteFile(key, identity.Key, 0o600))
		transferWithPython(t, []string{"-cert", certificate, "-key", key}, []string{certificate})
	})
}

func transferWithPython(t *testing.T, serverFlags, clientArguments []string) {
	dir, store := t.TempDir(), t.TempDir()
	server := startBlobstore(t, store, serverFlags...)
	descriptors, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{
		protodesc.ToFileDescriptorProto(bytestream.File_google_bytestream_bytestream_proto),
	}})
	must(t, err)
	want := []byte(hex.EncodeToString(testutil.Pattern(1, 3<<20))) // compresses to just over half
	descriptorsPath, source := filepath.Join(dir, "descriptors"), filepath.Join(dir, "source")
	must(t, os.WriteFile(descriptorsPath, descriptors, 0o600))
	must(t, os.WriteFile(source, want, 0o600))

	for _, compression := range []string{"none", "gzip"} {
		t.Run(compression, func(t *testing.T) {
			address, traffic := startRelay(t, server)
			downloaded := filepath.Join(dir, compression)
			client := exec.CommandContext(t.Context(), *python, "testdata/client.py", descriptorsPath, address, compression, source, downloaded)
			client.Args = append(client.Args, clientArguments...)
			client.Stderr = t.Output()
			out, err := client.Output()
			must(t, err)
			if wantOut := fmt.Sprintf("written %d\ncomplete True\nabsent NOT_FOUND\n", len(want)); string(out) != wantOut {
				t.Errorf("the client printed %q, want %q", out, wantOut)
			}
			for _, path := range []string{filepath.Join(store, compression), downloaded} {
				if got, err := os.ReadFile(path); !bytes.Equal(got, want) {
					t.Errorf("%s differs from the source: %d bytes, %v", path, len(got), err)
				}
			}
			up, down := traffic()
			if size, compressed := int64(len(want)), compression == "gzip"; (up < size) != compressed || (down < size) != compressed {
				t.Errorf("%d bytes went up and %d down, for a file of %d", up, down, size)
			}
		})
	}
}
