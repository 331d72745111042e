//go:build !unix

package main

import "os"

// These are nil, because this system cannot pause a process with a signal.
var pauseSignal, resumeSignal os.Signal
