package interp

import (
	"go/types"
	"strings"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

const (
	errgroup  = "golang.org/x/sync/errgroup"
	logFields = "(github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging.Fields)"
	protobuf  = "google.golang.org/protobuf"
	status    = program.GRPCPath + "/status"
)

// libraryModels has the functions outside rebuf and gRPC whose effect a contract cannot express.
var libraryModels map[string]behaviour

// The models call back into the interpreter, so a declaration's initializer would be a cycle.
func init() {
	libraryModels = map[string]behaviour{
		"context.Background":        background,
		"context.TODO":              background,
		"context.WithValue":         withValue,
		"context.WithCancel":        derive,
		"context.WithCancelCause":   derive,
		"context.WithDeadline":      derive,
		"context.WithDeadlineCause": derive,
		"context.WithTimeout":       derive,
		"context.WithTimeoutCause":  derive,
		"context.WithoutCancel":     derive,
		"context.Cause":             cause,
		"context.AfterFunc":         afterFunc,
		"time.AfterFunc":            afterFunc,

		"(*sync.WaitGroup).Add":                           addToGroup,
		"(*sync.WaitGroup).Done":                          doneWithGroup,
		"(*sync.WaitGroup).Go":                            goInGroup,
		"(*sync.WaitGroup).Wait":                          waitForGroup,
		"(*" + errgroup + ".Group).Go":                    goInGroup,
		"(*" + errgroup + ".Group).TryGo":                 goInGroup,
		"(*" + errgroup + ".Group).Wait":                  waitForGroup,
		"(*" + errgroup + ".Group).SetLimit":              returnAnything,
		errgroup + ".WithContext":                         groupWithContext,
		"(*sync.Cond).Wait":                               waitForAnything,
		"(*golang.org/x/sync/semaphore.Weighted).Acquire": waitForAnything,
		"(*sync.Map).Delete":                              deleteFromMap,
		"(*sync.Map).LoadAndDelete":                       deleteFromMap,
		"runtime.KeepAlive":                               returnAnything,

		protobuf + "/proto.Clone":   cloneMessage,
		protobuf + "/proto.CloneOf": cloneMessage,
		protobuf + "/proto.Reset":   resetAnyMessage,

		"errors.New":                  newError,
		"errors.Is":                   afterCalling([]string{"Is"}, isError),
		"errors.As":                   asError,
		"fmt.Errorf":                  afterCalling(contract.SelfMethods, formatError),
		status + ".Error":             newStatusError,
		status + ".Errorf":            afterCalling(contract.SelfMethods, newStatusError),
		"strings.HasPrefix":           foldStrings(strings.HasPrefix),
		"strings.HasSuffix":           foldStrings(strings.HasSuffix),
		"strings.Contains":            foldStrings(strings.Contains),
		"internal/bytealg.MakeNoZero": returnAnything,
		"maps.Clone":                  cloneMap,
		"slices.Grow":                 growList,
		"log/slog.NewRecord":          newRecord,

		logFields + ".AppendUnique": joinFields,
		logFields + ".WithUnique":   joinFields,
	}
	rebufModels, clientModels = newRebufModels(), newClientModels()
}

func returnAnything(m *machine, st *state, c *call) []*state {
	return m.returns(st, m.unknown(resultType(c.signature), plainRef))
}

// cloneMap returns a new map with the same entries, which a later change to either does not affect.
func cloneMap(m *machine, st *state, c *call) []*state {
	t := resultType(c.signature)
	entries := m.load(st, c.site, elements(c.args[0]), entryType(t.Underlying().(*types.Map)))
	return m.returns(st, join(m.newList(st, c, t, entries), nilIf(c.args[0])))
}

// newList returns a new list or map of type t, with the given element or entry.
func (m *machine) newList(st *state, c *call, t types.Type, element *value) *value {
	n := m.name(identity{site: c.site, of: m.canon(t)}, func(n *name) { n.typ = contentType(t) })
	return m.allocate(st, n, tuple(element))
}

// growList and newRecord do only what their source does. But a run that is short of time skips calls that are given
// no loan, and would then take each record of package slog for memory that may be shared.

func growList(m *machine, st *state, c *call) []*state {
	t := resultType(c.signature)
	if !holdsRefs(elementType(t)) {
		m.read(st, c.site, c.args[0])
		return m.returns(st, join(c.args[0], private))
	}
	return pin(st, tuple(c.args[0]), func(st *state) []*state {
		grown := m.newList(st, c, t, m.load(st, c.site, elements(c.args[0]), elementType(t)))
		return m.returns(st, join(st.pinned(0), grown))
	})
}

func newRecord(m *machine, st *state, c *call) []*state {
	t := resultType(c.signature)
	record := m.zero(t)
	for i, field := range []string{"Time", "Level", "Message", "PC"} {
		step, _ := fieldNamed(t, field)
		record = record.withPart([]rune(step), c.args[i])
	}
	return m.returns(st, record)
}

// joinFields returns a new list with the elements of two. AppendUnique may put them past the end of the first instead,
// where nothing reads them. From its source it would seem to add the request to every list that a logger has been shown.
func joinFields(m *machine, st *state, c *call) []*state {
	t := resultType(c.signature)
	both := m.load(st, c.site, elements(join(c.args[0], c.args[1])), elementType(t))
	return m.returns(st, join(m.newList(st, c, t, both), nilIf(c.args[0])))
}

// callback returns a call of the function that is c's argument i, with no arguments.
func (c *call) callback(i int) *call {
	return &call{site: c.site, signature: c.parameter(i).Type().Underlying().(*types.Signature), args: c.args[i : i+1]}
}

func afterFunc(m *machine, st *state, c *call) []*state {
	m.start(st, c.callback(1), launch{}, callFirst)
	return m.returns(st, m.unknown(resultType(c.signature), unseenRef))
}

func waitForAnything(m *machine, st *state, c *call) []*state {
	m.wait(st, refer(ref{kind: outsideRef}))
	return returnAnything(m, st, c)
}

func deleteFromMap(m *machine, st *state, c *call) []*state {
	m.withdraw(st, c.args[0])
	return m.returns(st, m.unknown(resultType(c.signature), unseenRef))
}

func cloneMessage(m *machine, st *state, c *call) []*state {
	m.readAll(st, c.site, c.args[0])
	original, single := c.args[0].only()
	t := resultType(c.signature)
	if types.IsInterface(t) {
		t = original.dynamic
	}
	if !single || t == nil {
		return m.returns(st, m.unknown(resultType(c.signature), unseenRef))
	}
	message := program.Deref(t)
	n := m.name(identity{site: c.site, of: m.canon(t)}, func(n *name) { n.typ = message })
	clone := m.allocate(st, n, m.unknown(message, plainRef))
	copied := join(refer(ref{kind: objectRef, name: clone.refs[0].name, dynamic: original.dynamic}), nilIf(c.args[0]))
	return m.returns(st, copied)
}

// nilIf returns nil if v may be, as a value to join.
func nilIf(v *value) *value {
	if v.mayBeNil() {
		return nilValue
	}
	return nil
}

func resetAnyMessage(m *machine, st *state, c *call) []*state {
	if r, single := c.args[0].only(); single && r.dynamic != nil {
		m.store(st, c.site, m.unboxed(st, c.site, r, r.dynamic), m.zero(program.Deref(r.dynamic)))
	}
	return m.returns(st)
}

// foldStrings works out a test of constants, as when an interceptor looks at the method's name.
func foldStrings(test func(s, part string) bool) behaviour {
	return func(m *machine, st *state, c *call) []*state {
		m.readAll(st, c.site, tuple(c.args...))
		s, isKnown := c.args[0].text()
		part, isPartKnown := c.args[1].text()
		if isKnown && isPartKnown {
			return m.returns(st, truth(test(s, part)))
		}
		return m.returns(st, scalar)
	}
}
