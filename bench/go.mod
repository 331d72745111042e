module github.com/rebuf/rebuf/bench

go 1.26.0

require (
	github.com/rebuf/rebuf v0.0.0
	google.golang.org/grpc v1.86.0
)

replace github.com/rebuf/rebuf => ../
