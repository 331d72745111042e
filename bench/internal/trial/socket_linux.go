package trial

import (
	"net"
	"syscall"
)

// soMeminfo is SO_MEMINFO, whose value is an array of 32-bit counters.
const soMeminfo = 55

// The counters' places, as in linux/sock_diag.h.
const (
	receiveQueued = 0
	receiveLimit  = 1
	sendLimit     = 3
	reserved      = 4
	sendQueued    = 5
)

// socketMemory returns the bytes charged to a socket's buffers, and their limit.
// Both are 0 if the kernel does not say.
func socketMemory(conn *net.TCPConn) (charged, limit int64) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, 0
	}
	_ = raw.Control(func(fd uintptr) { // fails only on a closed socket, which holds nothing
		// This is package syscall's only getter for an array of 32-bit words.
		if info, err := syscall.GetsockoptICMPv6Filter(int(fd), syscall.SOL_SOCKET, soMeminfo); err == nil {
			charged = int64(info.Data[receiveQueued]) + int64(info.Data[sendQueued]) + int64(info.Data[reserved])
			limit = int64(info.Data[receiveLimit]) + int64(info.Data[sendLimit])
		}
	})
	return charged, limit
}
