package trial

import (
	"context"
	"net"
	"runtime"
	"sync"
	"time"
)

// An IdleCost is the bytes that one idle connection holds, at both ends together.
type IdleCost struct {
	Heap   int64 `json:"heap_bytes"`
	Stacks int64 `json:"stack_bytes"`
	// Kernel is what the sockets' buffers are charged now, and KernelLimit what
	// they may grow to if a reader stalls. Both are 0 where the system does not say.
	Kernel      int64 `json:"kernel_bytes"`
	KernelLimit int64 `json:"kernel_limit_bytes"`
}

const (
	// callsBeforeIdle makes a connection use its buffers, and the kernel tune them.
	callsBeforeIdle = 4
	// warmConnections come before the first weighing, so that pools and other
	// costs that are paid once are in both.
	warmConnections = 16
	// acknowledgementTime outlasts a delayed ACK, for which sent bytes stay queued.
	acknowledgementTime = 250 * time.Millisecond
)

func weighIdleConnections(ctx context.Context, network *loopback, app application, st stack, connections int) (IdleCost, error) {
	var sockets socketList
	network.opened = sockets.add
	echo, err := startGRPCEcho(network, app, st, 0)
	if err != nil {
		return IdleCost{}, err
	}
	defer echo.stop()

	addAndWeigh := func(count int) (IdleCost, error) {
		for range count {
			if err := echo.callOnNewConnection(ctx, callsBeforeIdle); err != nil {
				return IdleCost{}, err
			}
		}
		if err := await(ctx, time.After(acknowledgementTime)); err != nil {
			return IdleCost{}, err
		}
		return weighProcess(&sockets), nil
	}
	before, err := addAndWeigh(warmConnections)
	if err != nil {
		return IdleCost{}, err
	}
	after, err := addAndWeigh(connections)
	n := int64(connections)
	return IdleCost{
		Heap: (after.Heap - before.Heap) / n, Stacks: (after.Stacks - before.Stacks) / n,
		Kernel: (after.Kernel - before.Kernel) / n, KernelLimit: (after.KernelLimit - before.KernelLimit) / n,
	}, err
}

type socketList struct {
	mu   sync.Mutex // guards open
	open []*net.TCPConn
}

func (l *socketList) add(conn *net.TCPConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = append(l.open, conn)
}

// weighProcess returns the totals for all connections, and all else in the heap.
func weighProcess(sockets *socketList) IdleCost {
	for range 3 { // enough to empty every sync.Pool, and to shrink stacks
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	total := IdleCost{Heap: int64(stats.HeapAlloc), Stacks: int64(stats.StackInuse)}

	sockets.mu.Lock()
	defer sockets.mu.Unlock()
	for _, conn := range sockets.open {
		charged, limit := socketMemory(conn)
		total.Kernel += charged
		total.KernelLimit += limit
	}
	return total
}
