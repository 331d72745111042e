package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rebuf/rebuf/bench/internal/sizes"
	"github.com/rebuf/rebuf/bench/internal/trial"
)

// Title names a case for people.
func Title(c trial.Case) string {
	return fmt.Sprintf("%s %s%s, %s", c.Workload, payloadLabel(c), securityLabel(c), loadLabel(c))
}

func securityLabel(c trial.Case) string {
	if c.TLS {
		return " under TLS"
	}
	return ""
}

// plainNames are for readers who have not met the contenders, the shapes or the sizes.
var plainNames = map[string]string{
	trial.Baseline: "Stock gRPC", "exact": "rebuf, exact", "bulk": "rebuf, bulk", "scoped": "rebuf, scoped",
	"stock-tuned": "Stock gRPC, tuned", "scoped-creds": "+ rebuf's credentials",
	"vtproto": "vtprotobuf with pools", "floor": "gRPC with no codec", "tcp": "TCP with no gRPC",
	"otlp-500k": "500 KiB of OTLP traces", "otlp-5k": "5 KiB of OTLP traces", "etcd-range": "1,000 etcd values",
	"33000B": "33 KB", "1MiB": "1 MiB",
}

func plainName(name string) string { return cmp.Or(plainNames[name], name) }

// chartTitle names the case of one of the panels in plain words, unless that would not tell it from another.
func chartTitle(panels []panel, c trial.Case) string {
	hasOtherLoad := func(other panel) bool {
		return other.Workload == c.Workload && loadLabel(other.Case) != loadLabel(c)
	}
	switch {
	case slices.ContainsFunc(panels, hasOtherLoad):
		return Title(c)
	case c.Workload == trial.PingPong:
		return "Payloads of " + plainName(payloadLabel(c)) + ", streamed both ways" + securityLabel(c)
	case c.Workload == trial.Export && c.Compression == trial.Uncompressed:
		return "Receiving " + plainName(c.Shape) + securityLabel(c)
	}
	return fmt.Sprintf("%s %s%s", c.Workload, payloadLabel(c), securityLabel(c))
}

func payloadLabel(c trial.Case) string {
	label := sizeLabel(c)
	if !c.Workload.OnShape() && (c.Content != trial.Random || c.Compression != trial.Uncompressed) {
		label += " " + c.Content.String()
	}
	if c.Compression != trial.Uncompressed {
		label += " " + c.Compression.String()
	}
	return label
}

func sizeLabel(c trial.Case) string {
	switch {
	case c.Workload.OnShape():
		return c.Shape
	case c.Workload == trial.File:
		return filepath.Base(c.File)
	case c.Request.String() == c.Response.String():
		return c.Request.String()
	}
	return fmt.Sprintf("%s up, %s down", c.Request, c.Response)
}

func loadLabel(c trial.Case) string {
	heap := sizes.Format(c.LiveHeap) + " live heap"
	if c.FlatHeap {
		heap += " without pointers"
	}
	if c.Connections == 0 {
		return heap
	}
	label := fmt.Sprintf("%s on %s, %s", plural(c.Concurrency, "call"), plural(c.Connections, "connection"), heap)
	if c.FillStep != 0 {
		label += fmt.Sprintf(", filled %s at a time", sizes.Format(c.FillStep))
	}
	return label
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func (e Environment) label() string {
	label := fmt.Sprintf("%s, grpc-go %s, protobuf-go %s, %s/%s, GOMAXPROCS %d", e.Go, e.GRPC, e.Protobuf, e.OS, e.Arch, e.Procs)
	if e.CPU != "" {
		label += ", " + e.CPU
	}
	return label
}

func transportLabel(t trial.Transport) string {
	parts := []string{"TCP on loopback"}
	for _, setting := range []struct {
		name string
		size int
	}{
		{"socket buffers", t.SocketBuffer}, {"read buffer", t.ReadBuffer}, {"write buffer", t.WriteBuffer},
		{"stream window", t.StreamWindow}, {"connection window", t.ConnWindow},
	} {
		if setting.size != 0 {
			parts = append(parts, sizes.Format(setting.size)+" "+setting.name)
		}
	}
	if t.PrivateWriteBuffer {
		parts = append(parts, "write buffers not shared")
	}
	if t.WrappedConn {
		parts = append(parts, "wrapped connections")
	}
	return strings.Join(parts, ", ")
}
