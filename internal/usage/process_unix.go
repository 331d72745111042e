//go:build unix

package usage

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

// Process returns the user and system time spent so far, and the most
// memory that has been resident, in bytes.
func Process() (cpu time.Duration, peakRSS int64, err error) {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return 0, 0, os.NewSyscallError("getrusage", err)
	}
	peakRSS = int64(usage.Maxrss) //nolint:unconvert // 32 bits on some platforms
	if runtime.GOOS != "darwin" {
		peakRSS *= 1024 // only Apple counts in bytes
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), peakRSS, nil
}
