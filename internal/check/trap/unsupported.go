//go:build !linux && !darwin

package trap

import (
	"errors"
	"os"
)

func startMonitor() (*os.File, error) { return nil, errors.ErrUnsupported }

func protect([]byte, Kind) error { return errors.ErrUnsupported }

func unprotect([]byte) error { return nil }
