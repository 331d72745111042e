// Package connect measures rebufconnect against stock Connect:
//
//	go test ./bench/connect -bench .
package connect
