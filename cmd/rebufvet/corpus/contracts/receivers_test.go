package contracts

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"hash"
	"hash/crc32"
	"hash/maphash"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/sirupsen/logrus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
)

// streams makes real implementations of io's interfaces. Each is run for every interface that it has.
var streams = list{
	file, connection, pipeReader, pipeWriter,
	func(k *kit) *bytes.Buffer { return bytes.NewBuffer(k.plain()) },
	func(k *kit) *bytes.Reader { return bytes.NewReader(k.plain()) },
	func(k *kit) *strings.Reader { return strings.NewReader(string(k.plain())) },
	zero[strings.Builder],
	func(k *kit) *io.OffsetWriter { return io.NewOffsetWriter(file(k), 1) },
	func(k *kit) *bufio.Reader { return bufio.NewReader(bytes.NewReader(k.plain())) },
	func(k *kit) *bufio.Writer {
		w := bufio.NewWriter(k)
		k.onClose(func() { ok(w.Flush()) })
		return w
	},
	gzipFormat.writer, zlibFormat.writer, flateFormat.writer, zstdFormat.writer, s2Format.writer,
	gzipFormat.reader, zlibFormat.reader, flateFormat.reader, zstdFormat.reader, s2Format.reader,
}

var hashes = list{
	fresh(md5.New), fresh(sha1.New), fresh(sha256.New), fresh(sha512.New), fresh(sha3.New256),
	fresh(crc32.NewIEEE), fresh(xxhash.New), zero[maphash.Hash],
	func(k *kit) hash.Hash { return hmac.New(sha256.New, k.plain()) },
}

func zero[T any](*kit) *T { return new(T) }

func fresh[T any](f func() T) func(*kit) T { return func(*kit) T { return f() } }

func fixed[T any](v T) list { return list{func(*kit) T { return v }} }

func closing[T io.Closer](k *kit, c T) T {
	k.onClose(func() { _ = c.Close() })
	return c
}

// background runs f until the kit is closed, which something registered later must make it notice.
func background(k *kit, f func()) {
	var group sync.WaitGroup
	group.Go(f)
	k.onClose(group.Wait)
}

func file(k *kit) *os.File {
	path := filepath.Join(k.t.TempDir(), "file")
	ok(os.WriteFile(path, k.plain(), 0o600))
	k.onClose(func() { must(k.Write(must(os.ReadFile(path)))) })
	return closing(k, must(os.OpenFile(path, os.O_RDWR, 0)))
}

// connection's peer sends a little, and then takes all that it is sent.
func connection(k *kit) *net.TCPConn {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	conn := must(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn)
	peer := must(listener.Accept()).(*net.TCPConn)
	must(peer.Write([]byte("a greeting")))
	ok(peer.CloseWrite())
	background(k, func() {
		defer peer.Close()
		_, _ = io.Copy(k, peer)
	})
	return closing(k, conn)
}

func pipeReader(k *kit) *io.PipeReader {
	r, w := io.Pipe()
	background(k, func() { _, _ = w.Write(k.plain()) })
	return closing(k, r)
}

func pipeWriter(k *kit) *io.PipeWriter {
	r, w := io.Pipe()
	background(k, func() { _, _ = io.Copy(k, r) })
	return closing(k, w)
}

// A format is a compressor and its decompressor.
type format[W io.WriteCloser, R io.Reader] struct {
	newWriter func(io.Writer) W
	newReader func(io.Reader) R
}

// zstd and s2 get goroutines and small blocks, so that a large payload is worked on in the background.
var (
	gzipFormat = format[*gzip.Writer, *gzip.Reader]{
		gzip.NewWriter, func(r io.Reader) *gzip.Reader { return must(gzip.NewReader(r)) },
	}
	zlibFormat = format[*zlib.Writer, io.ReadCloser]{
		zlib.NewWriter, func(r io.Reader) io.ReadCloser { return must(zlib.NewReader(r)) },
	}
	flateFormat = format[*flate.Writer, io.ReadCloser]{
		func(w io.Writer) *flate.Writer { return must(flate.NewWriter(w, flate.BestSpeed)) }, flate.NewReader,
	}
	zstdFormat = format[*zstd.Encoder, *zstd.Decoder]{
		func(w io.Writer) *zstd.Encoder {
			return must(zstd.NewWriter(w, zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(32<<10)))
		},
		func(r io.Reader) *zstd.Decoder { return must(zstd.NewReader(r, zstd.WithDecoderConcurrency(2))) },
	}
	s2Format = format[*s2.Writer, *s2.Reader]{
		func(w io.Writer) *s2.Writer {
			return s2.NewWriter(w, s2.WriterConcurrency(2), s2.WriterBlockSize(32<<10))
		},
		func(r io.Reader) *s2.Reader { return s2.NewReader(r) },
	}
)

func (f format[W, R]) compress(data []byte) []byte {
	var out bytes.Buffer
	w := f.newWriter(&out)
	must(w.Write(data))
	ok(w.Close())
	return out.Bytes()
}

func (f format[W, R]) writer(k *kit) W {
	k.decode = func(r io.Reader) io.Reader { return f.newReader(r) }
	return closing(k, f.newWriter(k))
}

func (f format[W, R]) reader(k *kit) R {
	r := f.newReader(bytes.NewReader(f.compress(k.plain())))
	if decoder, isZstd := any(r).(*zstd.Decoder); isZstd {
		k.onClose(decoder.Close)
	}
	return r
}

// begun returns a writer that has data yet to write to a carrier.
func (f format[W, R]) begun(k *kit) W {
	w := f.newWriter(k.carrier(k.plain()))
	must(w.Write(k.bytes()))
	return w
}

func (f format[W, R]) source(k *kit) list { return list{k.carrier(f.compress(k.plain()))} }

func block() cipher.Block { return must(aes.NewCipher(make([]byte, 32))) }

func gcm(*kit) cipher.AEAD { return must(cipher.NewGCM(block())) }

func ctr(*kit) cipher.Stream { return cipher.NewCTR(block(), make([]byte, aes.BlockSize)) }

// redirect takes over the standard output and logger. io.Discard would let log skip its formatting.
func redirect(k *kit) list {
	stdout, logs := os.Stdout, log.Writer()
	os.Stdout = file(k)
	log.SetOutput(k)
	k.onClose(func() {
		os.Stdout = stdout
		log.SetOutput(logs)
	})
	return nil
}

func zapLogger(k *kit) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	return zap.New(zapcore.NewTee(
		zapcore.NewCore(zapEncoder{zapcore.NewJSONEncoder(config), k}, zapcore.AddSync(k), zap.DebugLevel),
		zapCore{zapcore.NewNopCore(), k},
		zapcore.NewCore(zapcore.NewConsoleEncoder(config), zapcore.AddSync(k), zap.DebugLevel),
	))
}

func logrusEntry(k *kit) *logrus.Entry {
	logger := logrus.New()
	logger.SetOutput(k)
	logger.SetFormatter(logrusFormatter{k})
	logger.AddHook(logrusHook{k})
	logger.SetLevel(logrus.TraceLevel)
	return logger.WithField("key", "value")
}

// stalled returns a reader that gets to its payload only when the kit is closed.
func stalled(k *kit) io.Reader {
	r, w := io.Pipe()
	closing(k, w)
	return io.MultiReader(r, bytes.NewReader(k.bytes()))
}

// hastyServer returns the URL of a server that answers before it has read the request's body.
func hastyServer(k *kit) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		ok(controller.EnableFullDuplex())
		ok(controller.Flush())
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	k.onClose(server.Close)
	return server.URL
}

const method = "/rebuf.corpus.Records/Any"

func dial(k *kit, handler grpc.StreamHandler, options ...grpc.DialOption) *grpc.ClientConn {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.UnknownServiceHandler(handler))
	background(k, func() { _ = server.Serve(listener) })
	k.onClose(server.Stop)
	options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	return closing(k, must(grpc.NewClient("passthrough:///"+listener.Addr().String(), options...)))
}

func open(k *kit, conn *grpc.ClientConn) grpc.ClientStream {
	return must(conn.NewStream(k.t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method))
}

// drain puts out what a stream receives.
func drain(k *kit, receive func(any) error) {
	for m := new(records.Record); receive(m) == nil; {
		must(k.Write(must(proto.Marshal(m))))
	}
}

func echoConn(k *kit) *grpc.ClientConn {
	return dial(k, func(_ any, stream grpc.ServerStream) error {
		m := new(records.Record)
		if err := stream.RecvMsg(m); err != nil {
			return err
		}
		return stream.SendMsg(m)
	})
}

// clientStream returns a stream that gRPC may yet retry, unless the server has answered.
func clientStream(answered bool) func(*kit) grpc.ClientStream {
	return func(k *kit) grpc.ClientStream {
		stream := open(k, dial(k, func(_ any, stream grpc.ServerStream) error {
			if answered {
				ok(stream.SendHeader(nil))
			}
			drain(k, stream.RecvMsg)
			return nil
		}))
		if answered {
			must(stream.Header())
		}
		k.onClose(func() {
			ok(stream.CloseSend())
			drain(k, stream.RecvMsg)
		})
		return stream
	}
}

func serverStream(k *kit) grpc.ServerStream {
	accepted, done := make(chan grpc.ServerStream), make(chan struct{})
	client := open(k, dial(k, func(_ any, stream grpc.ServerStream) error {
		accepted <- stream
		<-done
		return nil
	}))
	k.onClose(func() {
		close(done)
		drain(k, client.RecvMsg)
	})
	return <-accepted
}
