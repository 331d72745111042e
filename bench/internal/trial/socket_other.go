//go:build !linux

package trial

import "net"

// socketMemory returns zeros: only Linux reports what one socket is charged.
func socketMemory(*net.TCPConn) (charged, limit int64) { return 0, 0 }
