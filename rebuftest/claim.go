package rebuftest

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/check"
)

// A claim follows one Buffer or Loan. A stale one keeps it reachable, so it must not
// lead to the memory.
type claim struct {
	checker  *checker
	subject  string // "Buffer" or "Loan"
	debt     *debt
	released atomic.Pointer[check.Stack]
}

func newClaim(c *checker, subject string) *claim {
	return &claim{checker: c, subject: subject, debt: c.owe(subject + " was never released")}
}

func (c *claim) Close() {
	released := check.Here()
	c.released.Store(&released)
	c.checker.settle(c.debt)
}

// Stale fails the test as well as adding to the panic, which may be recovered.
func (c *claim) Stale(method string) string {
	headline, event := method+" of a "+c.subject+" after its release", "Used"
	if method == "Release" {
		headline, event = "a "+c.subject+" was released twice", "Released again"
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
