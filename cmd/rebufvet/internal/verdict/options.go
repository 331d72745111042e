package verdict

import (
	"maps"
	"slices"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/interp"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// options returns the methods to scope. A name also scopes the calls that other handlers make
// to that method, so those that are safe one by one are judged again together.
func (c *checker) options() *Options {
	chosen := map[string]interp.Mode{}
	for _, method := range c.report.Methods {
		isUsed := method.Called && !method.Served || slices.ContainsFunc(c.methods[method.Name], isImplemented)
		if isUsed && method.Verdict == Safe {
			chosen[method.Name] = modeOf(method.Option)
		}
		if isUsed && method.Messages != nil && method.Messages.Verdict == Safe {
			chosen[method.Name] = interp.Messages
		}
	}
	names := slices.Sorted(maps.Keys(chosen))
	for again := true; again; {
		again = c.demoteHandlers(chosen) || c.demoteCalled(chosen)
	}
	options := &Options{Scopes: []string{}, MessageScopes: []string{}, LeftOut: []string{}}
	for _, name := range names {
		switch chosen[name] {
		case interp.Messages:
			options.MessageScopes = append(options.MessageScopes, name)
		case interp.Payloads:
			options.Scopes = append(options.Scopes, name)
		case interp.Unscoped:
			options.LeftOut = append(options.LeftOut, name)
		}
	}
	return options
}

func isImplemented(method *program.Method) bool { return !method.Unimplemented() }

func modeOf(option string) interp.Mode {
	if option == WithMessageScopes {
		return interp.Messages
	}
	return interp.Payloads
}

// demoteHandlers lends less to each handler that is not safe once the methods that it calls are scoped.
func (c *checker) demoteHandlers(chosen map[string]interp.Mode) bool {
	return c.demote(chosen, func(scoped map[string]interp.Mode, name string) bool {
		together := c.in.WithScoped(scoped)
		callsOthers := slices.ContainsFunc(c.methods[name], func(m *program.Method) bool { return together.Uses(m.Func) })
		return !callsOthers || c.trust(c.judgeHandlers(scoped, name), name).Verdict == Safe
	})
}

// demoteCalled lends less to each method whose calls are not safe once the handlers that make them are scoped.
func (c *checker) demoteCalled(chosen map[string]interp.Mode) bool {
	return c.demote(chosen, func(scoped map[string]interp.Mode, name string) bool {
		return !c.mayBeCalled(name) || !c.trust(c.judgeCalls(scoped, name), name).Verdict.isWorseThan(Safe)
	})
}

// demote lends less to each chosen method that is not safe beside the others, and reports whether there was one.
func (c *checker) demote(chosen map[string]interp.Mode, isSafe func(scoped map[string]interp.Mode, name string) bool) bool {
	scoped := maps.Clone(c.declared)
	maps.Copy(scoped, chosen)
	demoted := false
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		if isSafe(scoped, name) {
			continue
		}
		demoted = true
		chosen[name]--
		if chosen[name] == interp.Unscoped {
			delete(chosen, name)
		}
	}
	return demoted
}
