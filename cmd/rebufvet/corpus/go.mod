module github.com/rebuf/rebuf/cmd/rebufvet/corpus

go 1.26.0

require (
	connectrpc.com/connect/v2 v2.0.2
	github.com/cespare/xxhash/v2 v2.3.0
	github.com/golang/protobuf v1.5.4
	github.com/grpc-ecosystem/go-grpc-middleware/v2 v2.3.4
	github.com/klauspost/compress v1.21.0
	github.com/rebuf/rebuf v0.0.0
	github.com/rebuf/rebuf/cmd/rebufvet v0.0.0
	github.com/sirupsen/logrus v1.10.2
	go.opentelemetry.io/otel v1.39.0
	go.opentelemetry.io/otel/trace v1.39.0
	go.uber.org/zap v1.28.0
	golang.org/x/sync v0.25.0
	google.golang.org/genproto/googleapis/bytestream v0.0.0-20251202230838-ff82c1b0f217
	google.golang.org/grpc v1.79.3
	google.golang.org/protobuf v1.36.12
)

require (
	github.com/rebuf/rebuf/rebufconnect v0.0.0
	go.uber.org/multierr v1.10.0 // indirect
	golang.org/x/net v0.48.0 // indirect
	golang.org/x/sys v0.39.0 // indirect
	golang.org/x/text v0.32.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20251202230838-ff82c1b0f217 // indirect
)

replace github.com/rebuf/rebuf => ../../..

replace github.com/rebuf/rebuf/cmd/rebufvet => ..

replace github.com/rebuf/rebuf/rebufconnect => ../../../rebufconnect
