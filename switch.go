package rebuf

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
)

// disableVariable is the environment variable that New applies.
const disableVariable = "REBUF_DISABLE"

// Disable is the kill switch. With no arguments it turns all recycling off: new
// memory is ordinary, and messages go to the registered codec and gRPC's own pool. With
// names from [WithScopes] or [WithMessageScopes] it turns off the scopes of those methods. Any other
// name is an error, and nothing changes.
//
// It is safe at any time. What calls in flight have borrowed is left to the
// collector.
//
// New applies the environment variable REBUF_DISABLE in the same way. Its value
// is "all", "none", or method names separated by commas. Anything else is logged
// through slog, and taken as "all".
func (r *Recycler) Disable(methods ...string) error { return r.setOff(true, methods) }

// Enable undoes a Disable with the same arguments. The switch for everything and
// those for methods are independent: a method recycles while both are on.
func (r *Recycler) Enable(methods ...string) error { return r.setOff(false, methods) }

func (r *Recycler) setOff(off bool, names []string) error {
	if r == nil {
		return nil
	}
	for _, name := range names {
		if r.inner().Methods[name] == nil {
			return fmt.Errorf("rebuf: method %q is not among those given to WithScopes", name)
		}
	}
	for _, name := range names {
		r.inner().Methods[name].Off.Store(off)
	}
	if len(names) == 0 {
		r.inner().Heap.SetOff(off)
	}
	return nil
}

func (r *Recycler) applyEnvironment() {
	value := strings.TrimSpace(os.Getenv(disableVariable))
	if value == "" || strings.EqualFold(value, "none") {
		return
	}
	for name := range strings.SplitSeq(value, ",") {
		name = strings.TrimSpace(name)
		switch {
		case strings.EqualFold(name, "all"):
			r.inner().Heap.SetOff(true)
		case !methodName.MatchString(name):
			// Whoever set it wanted something off, and off is always safe.
			r.inner().Heap.SetOff(true)
			slog.Warn("rebuf: unknown value, so all recycling is off; want all, none or method names", disableVariable, value)
			return
		case r.Disable(name) != nil:
			slog.Warn("rebuf: this Recycler has no scope for the method", disableVariable, name)
		}
	}
}
