//go:build linux || darwin

package trap

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"syscall"
	"time"
)

// monitorFlag marks the monitor. An environment variable would not do: one that
// strayed into a test's environment would end it before it had run anything.
const monitorFlag = "-rebuftest.monitor"

// These are the files that the monitor inherits. Its standard ones lead nowhere,
// as the packages that are initialized before this one may use them.
const (
	crashFile = 3 + iota
	ledgerFile
	reportFile
	readyFile
)

// startTimeout is how long those packages may take.
var startTimeout = 20 * time.Second

// stderr is the real one. A test may swap os.Stderr for a pipe and wait for its
// end, which would never come while the monitor held it.
var stderr = os.Stderr

func init() {
	if len(os.Args) != 2 || os.Args[1] != monitorFlag {
		return
	}
	if _, err := os.NewFile(readyFile, "ready").Write([]byte{1}); err != nil {
		syscall.Exit(1)
	}
	report := explain(os.NewFile(crashFile, "crash"), os.NewFile(ledgerFile, "ledger"))
	_, _ = os.NewFile(reportFile, "report").WriteString(report) // there is nobody else to tell
	// os.Exit would write coverage data, and sleep for a second under the race detector.
	syscall.Exit(0)
}

// startMonitor returns the ledger of a monitor that is waiting for a crash. It
// leaves no goroutine for a leak detector to find.
func startMonitor() (*os.File, error) {
	ledger, err := os.CreateTemp("", "rebuftest-ledger-")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Remove(ledger.Name()), spawn(ledger)); err != nil {
		ledger.Close()
		return nil, err
	}
	return ledger, nil
}

func spawn(ledger *os.File) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	crashReader, crashWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer crashReader.Close()
	defer crashWriter.Close() // SetCrashOutput keeps a duplicate
	readyReader, readyWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer readyReader.Close()

	monitor := exec.Command(executable, monitorFlag)
	monitor.Dir, monitor.Env = startingDirectory, startingEnvironment
	monitor.ExtraFiles = []*os.File{crashReader, ledger, stderr, readyWriter}
	err = monitor.Start()
	readyWriter.Close()
	if err != nil {
		return err
	}
	err = awaitByte(readyReader)
	if err == nil {
		err = debug.SetCrashOutput(crashWriter, debug.CrashOptions{})
	}
	if err != nil {
		_ = monitor.Process.Kill() // it may have exited
		_ = monitor.Wait()
		return fmt.Errorf("starting %s as a crash monitor: %w", executable, err)
	}
	return monitor.Process.Release()
}

// The monitor starts as this process did, whatever a test has changed since, so
// that the packages initialized before this one find what they found here.
var (
	startingDirectory, _ = os.Getwd() // "" means the current one
	startingEnvironment  = os.Environ()
)

func awaitByte(pipe *os.File) error {
	if err := pipe.SetReadDeadline(time.Now().Add(startTimeout)); err != nil {
		return err
	}
	_, err := pipe.Read(make([]byte, 1))
	return err
}

func protect(pages []byte, kind Kind) error {
	if kind == Frozen {
		return syscall.Mprotect(pages, syscall.PROT_READ)
	}
	return syscall.Mprotect(pages, syscall.PROT_NONE)
}

func unprotect(pages []byte) error {
	return syscall.Mprotect(pages, syscall.PROT_READ|syscall.PROT_WRITE)
}
