package contracts

import (
	"bytes"
	"cmp"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"crypto/subtle"
	"database/sql"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"hash/adler32"
	"hash/crc32"
	"hash/crc64"
	"hash/maphash"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"unicode/utf8"
	"unsafe"

	"github.com/cespare/xxhash/v2"
	oldproto "github.com/golang/protobuf/proto" //nolint:staticcheck // services still use it
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/sirupsen/logrus"
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/runtime/protoimpl"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/rebuf/rebuf/cmd/rebufvet/corpus/internal/records"
	"github.com/rebuf/rebuf/rebufproto"
)

type list = []any

// A probe says how to call some functions. Their names come from the functions themselves,
// and their effects from the contracts.
type probe struct {
	fns list // functions and method expressions
	on  list // for methods, a func(*kit) T for each receiver
	// args gives, in order, the arguments that cannot be made from their types alone.
	args func(*kit) list

	inReceiver bool // the receiver has payloads, so it is dropped with the arguments
	makesError bool // an error is the result, and not a failure
	pool       bool // it keeps its argument only until the second collection
	stale      bool // the receiver refers to the payload until it is closed, but must not read it
	staleDst   bool // the receiver refers to dst until its next call
	// sharesStrings leaves strings without payloads. rebuf never recycles one, but unsafe.String can borrow one.
	sharesStrings bool
}

func given(args ...any) func(*kit) list { return func(*kit) list { return args } }

// decoding gives an encoded payload, and a message to decode it into.
func decoding(marshal func(proto.Message) ([]byte, error)) func(*kit) list {
	return func(k *kit) list { return list{k.lend(must(marshal(k.plainMessage()))), k.keep(new(records.Record))} }
}

func jsonText(k *kit) []byte {
	return must(json.Marshal(map[string]any{
		"Bytes": k.plain(), "Text": "text", "Raw": "raw", "Any": list{"text"},
		"JSONSpy": 1, "TextSpy": "text",
	}))
}

func jsonTarget(k *kit) any {
	return k.keep(&struct {
		Bytes   []byte
		Text    string
		Raw     json.RawMessage
		Any     any
		JSONSpy jsonUnmarshaler
		TextSpy textUnmarshaler
	}{JSONSpy: jsonUnmarshaler{k}, TextSpy: textUnmarshaler{k}})
}

func packed(k *kit) *anypb.Any {
	a := must(anypb.New(k.plainMessage()))
	a.Value = k.lend(a.GetValue())
	return a
}

// packing gives an Any that outlives the call, and a message to encode into it.
func packing(options any) func(*kit) list {
	return func(k *kit) list { return list{k.keep(new(anypb.Any)), k.message(), options} }
}

// unpacking gives an Any, and a message that outlives the call to decode it into.
func unpacking(options any) func(*kit) list {
	return func(k *kit) list { return list{packed(k), k.keep(new(records.Record)), options} }
}

func sqlArgs(k *kit) list {
	return list{list{k.bytes(), k.text(), sql.Null[[]byte]{V: k.bytes(), Valid: true}, valuer{k.spy()}}}
}

// methodOf is for a type that is not exported.
func methodOf(receiver any, name string) any {
	m, _ := reflect.TypeOf(receiver).MethodByName(name)
	return m.Func.Interface()
}

var (
	defaultHandler = slog.Default().Handler()
	recordType     = new(records.Record).ProtoReflect().Descriptor()
	privateKey     = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
)

type (
	sugar   = zap.SugaredLogger
	entry   = logrus.Entry
	pattern = regexp.Regexp
	pointer = atomic.Pointer[records.Record]
)

// patterns has one for each engine: a large input rules out backtracking.
var patterns = slices.Concat(fixed(regexp.MustCompile(`^pay[a-z]+ $`)), fixed(regexp.MustCompile(`(a|l)+.*?d`)))

var probes = []probe{
	// Interfaces
	{fns: list{io.Writer.Write, io.StringWriter.WriteString}, on: slices.Concat(streams, hashes)},
	{fns: list{io.WriterAt.WriteAt, io.Reader.Read, io.ReaderAt.ReadAt}, on: streams},
	{fns: list{io.ReaderFrom.ReadFrom, io.WriterTo.WriteTo}, on: streams},
	// Some take a short cut to the bytes of a Buffer.
	{fns: list{io.ReaderFrom.ReadFrom}, on: streams, args: func(k *kit) list {
		return list{bytes.NewBuffer(k.bytes())}
	}},
	{
		fns: list{io.Closer.Close}, inReceiver: true,
		on: list{gzipFormat.begun, zlibFormat.begun, flateFormat.begun, zstdFormat.begun, s2Format.begun},
	},
	{fns: list{io.Closer.Close}, on: list{written(file), written(connection), written(pipeWriter)}},
	{fns: list{hash.Hash.Sum}, on: hashes},
	{fns: list{grpc.ClientStream.SendMsg}, on: list{clientStream(true)}, args: oneMessage},
	// See TestRetryShowsSentMessageToStatsHandler.
	{fns: list{grpc.ClientStream.SendMsg}, on: list{clientStream(false)}, args: oneMessage, stale: true},
	{fns: list{grpc.ServerStream.SendMsg}, on: list{serverStream}, args: oneMessage},

	// Text and logs
	{fns: list{fmt.Sprint, fmt.Sprintf, fmt.Sprintln, fmt.Fprint, fmt.Fprintf, fmt.Fprintln}},
	{fns: list{fmt.Append, fmt.Appendf, fmt.Appendln}},
	{fns: list{fmt.Print, fmt.Printf, fmt.Println, log.Print, log.Printf, log.Println}, args: redirect},
	{
		fns: list{(*log.Logger).Print, (*log.Logger).Printf, (*log.Logger).Println},
		on:  list{func(k *kit) *log.Logger { return log.New(k, "", 0) }},
	},
	{fns: list{slog.Handler.Handle, slog.Handler.WithAttrs}, on: list{slogHandlers}},
	{
		fns: list{(*slog.TextHandler).Handle, (*slog.TextHandler).WithAttrs},
		on:  list{func(k *kit) *slog.TextHandler { return slog.NewTextHandler(k, slogOptions(k)) }},
	},
	{
		fns: list{(*slog.JSONHandler).Handle, (*slog.JSONHandler).WithAttrs},
		on:  list{func(k *kit) *slog.JSONHandler { return slog.NewJSONHandler(k, slogOptions(k)) }},
	},
	{
		fns:  list{methodOf(defaultHandler, "Handle"), methodOf(defaultHandler, "WithAttrs")},
		args: func(k *kit) list { return append(redirect(k), defaultHandler) },
	},
	{
		fns: list{
			(*zap.Logger).Debug, (*zap.Logger).Info, (*zap.Logger).Warn, (*zap.Logger).Error, (*zap.Logger).With,
		},
		on: list{zapLogger},
	},
	{
		fns: list{
			(*sugar).Debug, (*sugar).Info, (*sugar).Warn, (*sugar).Error,
			(*sugar).Debugf, (*sugar).Infof, (*sugar).Warnf, (*sugar).Errorf,
			(*sugar).Debugw, (*sugar).Infow, (*sugar).Warnw, (*sugar).Errorw, (*sugar).With,
		},
		on: list{func(k *kit) *sugar { return zapLogger(k).Sugar() }},
	},
	{
		fns: list{(*zapcore.CheckedEntry).Write},
		on:  list{func(k *kit) *zapcore.CheckedEntry { return zapLogger(k).Check(zap.InfoLevel, "checked") }},
	},
	{fns: list{zap.Any, reflect.ValueOf}},
	{
		fns:  list{reflect.Value.IsNil, reflect.Value.IsValid, reflect.Value.IsZero, reflect.Value.Kind},
		args: func(k *kit) list { return list{reflect.ValueOf(k.argument(reflect.TypeFor[[]byte]()).Interface())} },
	},
	{
		fns: list{
			(*entry).Trace, (*entry).Debug, (*entry).Info, (*entry).Warn, (*entry).Error,
			(*entry).Tracef, (*entry).Debugf, (*entry).Infof, (*entry).Warnf, (*entry).Errorf,
			(*entry).WithField, (*entry).WithFields, (*entry).WithError,
		},
		on: list{logrusEntry},
	},
	{
		fns: list{(*entry).Info, (*entry).Infof}, inReceiver: true,
		on: list{func(k *kit) *entry { return logrusEntry(k).WithField("data", k.bytes()) }},
	},
	{fns: list{status.New, status.Newf}, args: given(codes.Internal)},
	{fns: list{attribute.BoolSlice}, args: numbers[bool]},
	{fns: list{attribute.IntSlice}, args: numbers[int]},
	{fns: list{attribute.Int64Slice}, args: numbers[int64]},
	{fns: list{attribute.Float64Slice}, args: numbers[float64]},
	{fns: list{attribute.StringSlice}, args: numbers[string]},

	// Searching and comparing
	{fns: list{
		bytes.Equal, bytes.Compare, bytes.Contains, bytes.Count, bytes.Index, bytes.IndexByte, bytes.LastIndex,
		bytes.LastIndexByte, bytes.IndexAny, bytes.IndexRune, bytes.EqualFold,
		subtle.ConstantTimeCompare, hmac.Equal, utf8.Valid, reflect.DeepEqual, reflect.TypeOf, http.DetectContentType,
	}},
	// These write to the list itself, so the payloads are in its elements.
	{fns: list{sort.Slice, sort.SliceStable}, args: func(k *kit) list {
		parts := [][]byte{k.bytes(), k.lend([]byte("first"))}
		return list{parts, func(i, j int) bool { return bytes.Compare(parts[i], parts[j]) < 0 }}
	}},
	{fns: list{sort.Sort, sort.Stable}, args: func(k *kit) list { return list{sort.StringSlice{k.text(), "a"}} }},
	{fns: list{slices.SortFunc[[][]byte], slices.SortStableFunc[[][]byte]}, args: func(k *kit) list {
		return list{[][]byte{k.bytes(), k.lend([]byte("first"))}, bytes.Compare}
	}},
	{fns: list{slices.SortFunc[[]byte], slices.SortStableFunc[[]byte]}, args: given(cmp.Compare[byte])},
	{
		fns: list{(*pattern).Match, (*pattern).FindIndex, (*pattern).ReplaceAll, (*pattern).Find, (*pattern).FindSubmatch},
		on:  patterns,
	},
	{fns: list{(*pattern).FindAllIndex, (*pattern).FindAll, (*pattern).FindAllSubmatch}, on: patterns, args: given(2)},

	// Hashes and ciphers
	{fns: list{
		md5.Sum, sha1.Sum, sha256.Sum224, sha256.Sum256, sha512.Sum384, sha512.Sum512, sha512.Sum512_256,
		sha3.Sum256, sha3.Sum512, crc32.ChecksumIEEE, adler32.Checksum, xxhash.Sum64, rand.Read,
	}},
	{fns: list{hmac.New}, args: given(sha256.New)},
	{fns: list{crc32.Checksum, crc32.Update}, args: given(crc32.MakeTable(crc32.Castagnoli))},
	{fns: list{crc64.Checksum, crc64.Update}, args: given(crc64.MakeTable(crc64.ISO))},
	{fns: list{maphash.Bytes}, args: given(maphash.MakeSeed())},
	{fns: list{aes.NewCipher}, args: func(k *kit) list { return list{k.lend(make([]byte, 32))} }},
	{fns: list{cipher.NewCTR}, args: func(k *kit) list { return list{block(), k.lend(make([]byte, aes.BlockSize))} }},
	{fns: list{cipher.Stream.XORKeyStream}, on: list{ctr}},
	{fns: list{cipher.AEAD.Seal}, on: list{gcm}, args: func(k *kit) list { return list{k.lend(make([]byte, 12))} }},
	{fns: list{cipher.AEAD.Open}, on: list{gcm}, args: func(k *kit) list {
		nonce := k.lend(make([]byte, 12))
		return list{nonce, k.lend(gcm(k).Seal(nil, nonce, k.plain(), k.plain()))}
	}},
	{fns: list{ed25519.Sign}, args: func(k *kit) list { return list{k.lend(privateKey)} }},
	{fns: list{ed25519.Verify}, args: func(k *kit) list {
		public := privateKey.Public().(ed25519.PublicKey)
		return list{k.lend(public), k.bytes(), k.lend(ed25519.Sign(privateKey, k.plain()))}
	}},

	// Files and databases
	{fns: list{os.WriteFile}, args: func(k *kit) list {
		return list{filepath.Join(k.t.TempDir(), "file"), os.FileMode(0o600)}
	}},
	{
		fns: list{
			(*sql.DB).Exec, (*sql.DB).ExecContext,
			(*sql.DB).Query, (*sql.DB).QueryContext, (*sql.DB).QueryRow, (*sql.DB).QueryRowContext,
		},
		on: onEachDriver(func(_ *kit, db *sql.DB) *sql.DB { return db }), args: sqlArgs,
	},
	{
		fns: list{
			(*sql.Tx).Exec, (*sql.Tx).ExecContext,
			(*sql.Tx).Query, (*sql.Tx).QueryContext, (*sql.Tx).QueryRow, (*sql.Tx).QueryRowContext,
		},
		on: onEachDriver(transaction), args: sqlArgs,
	},
	{
		fns: list{
			(*sql.Stmt).Exec, (*sql.Stmt).ExecContext,
			(*sql.Stmt).Query, (*sql.Stmt).QueryContext, (*sql.Stmt).QueryRow, (*sql.Stmt).QueryRowContext,
		},
		on: onEachDriver(statement), args: sqlArgs,
	},
	{
		fns: list{(*sql.Conn).ExecContext, (*sql.Conn).QueryContext, (*sql.Conn).QueryRowContext},
		on:  onEachDriver(session), args: sqlArgs,
	},
	{fns: list{(*sql.Rows).Next, (*sql.Rows).Err, (*sql.Rows).Columns}, on: list{firstRow}, inReceiver: true},
	{fns: list{(*sql.Rows).Scan}, on: list{firstRow}, args: scanTarget, inReceiver: true},
	{fns: list{(*sql.Row).Err}, on: list{onlyRow}, inReceiver: true},
	{fns: list{(*sql.Row).Scan}, on: list{onlyRow}, args: scanTarget, inReceiver: true},
	{fns: list{http.NewRequest, http.NewRequestWithContext}, args: func(k *kit) list {
		return list{http.MethodPost, "/path", bytes.NewReader(k.bytes())}
	}},
	{fns: list{(*http.Client).Do}, on: list{zero[http.Client]}, args: func(k *kit) list {
		return list{must(http.NewRequest(http.MethodPost, hastyServer(k), stalled(k)))}
	}},
	{fns: list{(*http.Client).Post}, on: list{zero[http.Client]}, args: postArgs},
	{fns: list{http.Post}, args: postArgs},

	// Encodings
	{fns: list{hex.EncodeToString, json.Marshal, json.MarshalIndent, json.NewEncoder, json.NewDecoder}},
	{fns: list{(*base64.Encoding).EncodeToString}, on: fixed(base64.StdEncoding)},
	{fns: list{json.Valid}, args: func(k *kit) list { return list{k.lend(jsonText(k))} }},
	{fns: list{json.Unmarshal}, args: func(k *kit) list { return list{k.lend(jsonText(k)), jsonTarget(k)} }},
	{fns: list{(*json.Encoder).Encode}, on: list{func(k *kit) *json.Encoder { return json.NewEncoder(k) }}},
	{
		fns: list{(*json.Decoder).Decode}, inReceiver: true,
		on:   list{func(k *kit) *json.Decoder { return json.NewDecoder(bytes.NewBuffer(k.lend(jsonText(k)))) }},
		args: func(k *kit) list { return list{jsonTarget(k)} },
	},
	{fns: list{
		proto.Marshal, proto.Equal, proto.Size, proto.MessageName, proto.CheckInitialized, anypb.New,
		protojson.Marshal, protojson.Format, prototext.Marshal, prototext.Format,
	}},
	{fns: list{oldproto.Marshal, oldproto.Size, oldproto.CompactTextString}},
	{fns: list{oldproto.Unmarshal}, args: decoding(proto.Marshal)},
	{fns: list{proto.Merge}, args: emptyMessage, sharesStrings: true},
	{fns: list{proto.Unmarshal}, args: decoding(proto.Marshal)},
	{fns: list{protojson.Unmarshal}, args: decoding(protojson.Marshal)},
	{fns: list{protojson.MarshalOptions.Marshal, protojson.MarshalOptions.Format}, on: fixed(protojson.MarshalOptions{})},
	{fns: list{protojson.UnmarshalOptions.Unmarshal}, on: fixed(protojson.UnmarshalOptions{}), args: decoding(protojson.Marshal)},
	{fns: list{prototext.Unmarshal}, args: decoding(prototext.Marshal)},
	{fns: list{proto.MarshalOptions.Marshal, proto.MarshalOptions.Size}, on: fixed(proto.MarshalOptions{})},
	{fns: list{proto.UnmarshalOptions.Unmarshal}, on: fixed(proto.UnmarshalOptions{}), args: decoding(proto.Marshal)},
	{fns: list{(*anypb.Any).UnmarshalNew, (*anypb.Any).MessageIs}, on: list{packed}, inReceiver: true},
	{fns: list{(*anypb.Any).UnmarshalTo}, on: list{packed}, args: emptyMessage, inReceiver: true},
	{fns: list{proto.MarshalOptions.MarshalAppend}, on: fixed(proto.MarshalOptions{})},
	{fns: list{anypb.MarshalFrom}, args: packing(proto.MarshalOptions{})},
	{fns: list{anypb.UnmarshalTo}, args: unpacking(proto.UnmarshalOptions{})},
	{fns: list{anypb.UnmarshalNew}, args: func(k *kit) list { return list{packed(k), proto.UnmarshalOptions{}} }},
	{fns: list{rebufproto.Marshal, rebufproto.NewAny}},
	{fns: list{rebufproto.Unmarshal}, args: decoding(proto.Marshal)},
	{fns: list{rebufproto.MarshalAny}, args: packing(rebufproto.MarshalOptions{})},
	{fns: list{rebufproto.UnmarshalAny}, args: unpacking(rebufproto.UnmarshalOptions{})},
	{fns: list{rebufproto.UnmarshalNewAny}, args: func(k *kit) list { return list{packed(k), rebufproto.UnmarshalOptions{}} }},
	{
		fns: list{rebufproto.MarshalOptions.Marshal, rebufproto.MarshalOptions.MarshalAppend, rebufproto.MarshalOptions.Size},
		on:  slices.Concat(fixed(rebufproto.MarshalOptions{}), fixed(rebufproto.MarshalOptions{Deterministic: true})),
	},
	{
		fns: list{rebufproto.UnmarshalOptions.Unmarshal}, args: decoding(proto.Marshal),
		// With Merge, package proto does the work.
		on: slices.Concat(fixed(rebufproto.UnmarshalOptions{}), fixed(rebufproto.UnmarshalOptions{Merge: true})),
	},
	{fns: list{methodOf(protoimpl.X, "MessageStringOf")}, on: fixed(protoimpl.X)},
	{fns: list{methodOf(protoimpl.X, "NewError")}, on: fixed(protoimpl.X), makesError: true},
	{
		fns: list{methodOf(protoimpl.X, "ProtoMessageV1Of"), methodOf(protoimpl.X, "ProtoMessageV2Of")},
		on:  fixed(protoimpl.X), args: oneMessage,
	},
	{fns: list{protoreflect.ProtoMessage.ProtoReflect}},
	{
		fns: list{protoreflect.Message.Descriptor, protoreflect.Message.Type, protoreflect.Message.IsValid},
		on:  list{reflected}, inReceiver: true,
	},
	{fns: list{protoreflect.Message.Has}, on: list{reflected}, inReceiver: true, args: given(recordType.Fields().Get(0))},
	{fns: list{protoreflect.Message.WhichOneof}, on: list{reflected}, inReceiver: true, args: given(recordType.Oneofs().Get(0))},

	// Compressors
	{fns: list{gzip.NewWriter, gzip.NewWriterLevel, zlib.NewWriter, zlib.NewWriterLevel, flate.NewWriter}},
	{fns: list{zstd.NewWriter}, args: given([]zstd.EOption{zstd.WithEncoderConcurrency(2)})},
	{fns: list{gzip.NewReader}, args: gzipFormat.source},
	{fns: list{zlib.NewReader}, args: zlibFormat.source},
	{fns: list{flate.NewReader}, args: flateFormat.source},
	{fns: list{s2.NewReader, snappy.NewReader}, args: s2Format.source},
	{fns: list{(*gzip.Writer).Flush}, on: list{gzipFormat.begun}, inReceiver: true},
	// See TestEncodeAllLeavesOldDstAlone.
	{fns: list{(*zstd.Encoder).EncodeAll}, on: list{zstdFormat.writer}, staleDst: true},
	{
		fns:  list{(*zstd.Decoder).DecodeAll},
		on:   list{func(*kit) *zstd.Decoder { return zstdFormat.newReader(nil) }},
		args: func(k *kit) list { return list{k.lend(zstdFormat.compress(k.plain()))} },
	},
	{fns: list{s2.Encode, snappy.Encode}}, //nolint:staticcheck // s2 is deprecated, but programs still call it
	{fns: list{s2.Decode, snappy.Decode}, args: func(k *kit) list {
		return list{k.lend(snappy.Encode(nil, k.plain()))}
	}},

	// Containers
	{
		fns: list{(*sync.Map).Store, (*sync.Map).Swap, (*sync.Map).LoadOrStore},
		on:  list{zero[sync.Map]}, args: oneMessage,
	},
	{fns: list{(*sync.Pool).Put}, on: list{zero[sync.Pool]}, pool: true},
	{fns: list{(*atomic.Value).Store, (*atomic.Value).Swap}, on: list{zero[atomic.Value]}},
	{fns: list{(*pointer).Store, (*pointer).Swap}, on: list{zero[pointer]}},
}

// modelled has the functions that the analysis models in code as reading their arguments.
var modelled = []probe{
	{fns: list{proto.Clone, proto.CloneOf[*records.Record]}, sharesStrings: true},
	{fns: list{fmt.Errorf}, makesError: true},
	{fns: list{status.Errorf}, args: given(codes.Internal), makesError: true},
	{fns: list{(*grpc.ClientConn).Invoke}, on: list{echoConn}, args: func(k *kit) list {
		return list{method, k.message(), k.keep(new(records.Record))}
	}},
}

// numbers gives a key, and a list whose own memory is a payload.
func numbers[T any](k *kit) list {
	data := k.lend(make([]byte, 64))
	k.payloads[len(k.payloads)-1].isTyped = true
	return list{"key", unsafe.Slice((*T)(unsafe.Pointer(&data[0])), 2)}
}

func reflected(k *kit) protoreflect.Message { return k.message().ProtoReflect() }

func oneMessage(k *kit) list { return list{k.message()} }

func emptyMessage(k *kit) list { return list{k.keep(new(records.Record))} }

func postArgs(k *kit) list { return list{hastyServer(k), "text/plain", stalled(k)} }

// written gives a writer a payload, since Close takes none.
func written[W io.Writer](newWriter func(*kit) W) func(*kit) W {
	return func(k *kit) W {
		w := newWriter(k)
		must(w.Write(k.bytes()))
		return w
	}
}
