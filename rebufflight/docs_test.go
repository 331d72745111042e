package rebufflight_test

import (
	"testing"

	"github.com/rebuf/rebuf/internal/doctest"
)

func TestManualCompiles(t *testing.T) {
	const module = "github.com/rebuf/rebuf"
	c := doctest.NewCompiler(t, []string{"context", "github.com/apache/arrow-go/v18/arrow/flight", module, module + "/rebufflight"}, "")
	if c.CheckPage(t, "../docs/flight.md") == 0 {
		t.Error("found no code")
	}
}
