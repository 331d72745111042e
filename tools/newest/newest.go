// Package newest exists for its go.mod. As a member of the workspace, that has the tests
// run against the newest version of each library that rebuf requires an old one of.
package newest

import (
	_ "github.com/klauspost/compress/zstd"             // for package compress
	_ "github.com/prometheus/client_golang/prometheus" // for rebufprom
	_ "go.opentelemetry.io/otel/sdk/metric"            // for rebufotel
	_ "google.golang.org/grpc"                         // for everything
)
