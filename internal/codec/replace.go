package codec

import (
	"fmt"
	"log/slog"
	"reflect"
	"sync"

	"google.golang.org/grpc/encoding"
)

// This file decides whether rebuf's codec takes the place of the application's. It does so
// only if the Recycler has asked for it, and then says so in the log.

// stockPackage is that of gRPC's own protobuf codec.
const stockPackage = "google.golang.org/grpc/encoding/proto"

// otherSubtypes are the content subtypes that servers are known to register. gRPC has no
// way to list them.
var otherSubtypes = []string{
	"json", "jsonpb", "protojson", "flatbuffers", "msgpack", "cbor", "avro", "thrift", "gob", "xml", "yaml", "raw",
}

// notices are the hints for the operator, each logged once for an Engine.
type notices struct{ replaced, subtype, badMessage, blindDryRun sync.Once }

// isReplaceable reports whether rebuf's codec behaves as c does: c is gRPC's, or e's own.
func (e *Engine) isReplaceable(c encoding.CodecV2) bool {
	if ours, ok := c.(*Codec); ok {
		return ours.Engine == e
	}
	return isStock(c)
}

func isStock(c encoding.CodecV2) bool {
	t := reflect.TypeOf(c)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath() == stockPackage
}

// noteReplaced logs that e's codec is used in place of c, if that is the application's.
func (e *Engine) noteReplaced(c encoding.CodecV2) {
	if _, rebufs := c.(*Codec); rebufs || e.isReplaceable(c) {
		return
	}
	var application any = c
	if b, ok := c.(bridge); ok {
		application = b.flat
	}
	e.notices.replaced.Do(func() {
		slog.Warn(`rebuf: its codec replaces the registered "proto" codec for generated messages; `+
			"to keep that, use rebuf.WithoutCodec", "replaced", fmt.Sprintf("%T", application))
	})
}

// ForcesOnServers reports whether a server should get the codec. A forced codec cannot see
// a call's content subtype, and so would break the other subtypes that are registered.
func (e *Engine) ForcesOnServers() bool {
	for _, subtype := range otherSubtypes {
		if RegisteredAs(subtype) == nil {
			continue
		}
		if !e.asked {
			e.noteBlindDryRun(subtype)
			return false
		}
		e.notices.subtype.Do(func() {
			slog.Warn("rebuf: its codec replaces the codecs of all content subtypes on this server; "+
				"to keep them, use rebuf.WithoutCodec", "replaced", subtype)
		})
	}
	return true
}

// noteBlindDryRun logs that a dry run, if there is one, misses the messages that are left to
// the application's codecs. Replacing those would be a risk, which a dry run must not be.
func (e *Engine) noteBlindDryRun(subtype string) {
	if e.dryRun == nil {
		return
	}
	e.notices.blindDryRun.Do(func() {
		slog.Warn("rebuf: a registered codec stays in use, and the dry run sees only what rebuf's codec decodes",
			"subtype", subtype)
	})
}

// noteBadMessage logs a hint that is of no use to the remote caller.
func (e *Engine) noteBadMessage(err error) {
	e.notices.badMessage.Do(func() {
		slog.Warn("rebuf: a server could not decode a message. Its codec reads every content subtype as protobuf; "+
			"to serve others, use rebuf.WithoutCodec", "error", err)
	})
}
