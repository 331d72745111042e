module github.com/rebuf/rebuf/bench

go 1.26.0

require (
	github.com/mostynb/go-grpc-compression v1.2.3
	github.com/planetscale/vtprotobuf v0.6.1-0.20240319094008-0393e58bdf10
	github.com/rebuf/rebuf v0.0.0
	google.golang.org/genproto/googleapis/bytestream v0.0.0-20260706201446-f0a921348800
	google.golang.org/grpc v1.86.0
	google.golang.org/protobuf v1.36.12
)

require (
	github.com/golang/snappy v0.0.4 // indirect
	github.com/klauspost/compress v1.21.0 // indirect
	golang.org/x/net v0.60.0 // indirect
	golang.org/x/sys v0.48.0 // indirect
	golang.org/x/text v0.42.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20260921155816-b14227669459 // indirect
)

replace github.com/rebuf/rebuf => ../
