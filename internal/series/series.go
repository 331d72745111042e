// Package series is the one list of rebuf's metrics, which both exporters read.
// It depends on neither OpenTelemetry nor Prometheus.
package series

import "github.com/rebuf/rebuf"

// A Kind says how a metric's values behave.
type Kind int

const (
	// Counter values only grow.
	Counter Kind = iota
	// Level values rise and fall, and their sum over processes means something.
	Level
	// Flag values are 0 or 1.
	Flag
)

// Bytes is the Unit of the metrics that measure memory.
const Bytes = "By"

// A Snapshot is what metrics are read from.
type Snapshot interface {
	rebuf.Stats | rebuf.MethodStats | rebuf.TrafficStats
}

// A Metric is a group of series that are read from a snapshot of type S.
type Metric[S Snapshot] struct {
	Name string // as OpenTelemetry has it
	Kind Kind
	Unit string // in UCUM notation
	Help string
	// Label is the key that tells the Series apart. It is empty if there is one.
	Label  string
	Series []Series[S]
}

// A Series is one number in a snapshot.
type Series[S Snapshot] struct {
	LabelValue string
	Read       func(*S) int64
}
