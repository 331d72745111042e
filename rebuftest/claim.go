package rebuftest

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/check"
)

// A claim follows one handle. A stale Buffer keeps it reachable, so it must not
// lead to the memory.
type claim struct {
	checker  *checker
	debt     *debt
	released atomic.Pointer[check.Stack]
}

func newClaim(c *checker) *claim {
	return &claim{checker: c, debt: c.owe("Buffer was never released")}
}

func (c *claim) Close() {
	released := check.Here()
	c.released.Store(&released)
	c.checker.settle(c.debt)
}

// Stale fails the test as well as adding to the panic, which may be recovered.
func (c *claim) Stale(method string) string {
	headline, event := method+" of a Buffer after its release", "Used"
	if method == "Release" {
		headline, event = "a Buffer was released twice", "Released again"
	}
	earlier := "\n\nAnother goroutine is releasing it at this moment."
	if released := c.released.Load(); released != nil {
		earlier = check.Section("Released", released.String())
	}
	now := check.Here()
	stacks := check.Section(event, now.String()) + earlier + check.Section("Made", c.debt.made.String())
	c.checker.fail(headline + stacks)
	return stacks
}
