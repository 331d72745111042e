package services

import (
	"io"
	"log"
	"testing"

	containerdlog "github.com/containerd/log"
)

// TestMain silences the services, whose logs of start-ups and of provoked errors would bury a failure.
func TestMain(m *testing.M) {
	log.SetOutput(io.Discard)
	containerdlog.L.Logger.SetOutput(io.Discard)
	m.Run()
}
