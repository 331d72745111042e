package usage

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

// Process returns the user and system time spent so far. In place of the
// peak working set, which package syscall does not offer, it returns the
// memory that the runtime has taken from the system; that never falls either.
func Process() (cpu time.Duration, peakRSS int64, err error) {
	process, err := syscall.GetCurrentProcess()
	if err != nil {
		return 0, 0, os.NewSyscallError("GetCurrentProcess", err)
	}
	var created, exited, kernel, user syscall.Filetime
	if err := syscall.GetProcessTimes(process, &created, &exited, &kernel, &user); err != nil {
		return 0, 0, os.NewSyscallError("GetProcessTimes", err)
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return asDuration(kernel) + asDuration(user), int64(stats.Sys), nil
}

func asDuration(t syscall.Filetime) time.Duration {
	return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100 * time.Nanosecond
}
