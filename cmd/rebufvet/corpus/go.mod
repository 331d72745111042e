module github.com/rebuf/rebuf/cmd/rebufvet/corpus

go 1.26.0

require (
	github.com/rebuf/rebuf v0.0.0
	golang.org/x/sync v0.20.0
	google.golang.org/genproto/googleapis/bytestream v0.0.0-20251202230838-ff82c1b0f217
	google.golang.org/grpc v1.79.3
	google.golang.org/protobuf v1.36.12
)

require (
	golang.org/x/net v0.48.0 // indirect
	golang.org/x/sys v0.39.0 // indirect
	golang.org/x/text v0.32.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20251202230838-ff82c1b0f217 // indirect
)

replace github.com/rebuf/rebuf => ../../..
