package verdict

import (
	"fmt"
	"go/types"
	"maps"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/rebuf/rebuf/cmd/rebufvet/internal/contract"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/interp"
	"github.com/rebuf/rebuf/cmd/rebufvet/internal/program"
)

// Assumptions are what the analysis takes on trust.
type Assumptions struct {
	Contracts contract.Set
	// Trusted has the methods that the user vouches for where the analysis cannot tell, with the user's reasons.
	Trusted map[string]string
}

// ReadAssumptions returns the built-in contracts, with those in the text of an -assume file.
func ReadAssumptions(filename, text string) (Assumptions, error) {
	assumed := Assumptions{Contracts: contract.BuiltIn(), Trusted: map[string]string{}}
	lines := strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n")
	for i, line := range lines {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] != "trust" {
			continue
		}
		if len(words) < 3 || !strings.HasPrefix(words[1], "/") {
			return assumed, fmt.Errorf("%s:%d: want a method and a reason, as in: trust /pkg.Service/Get it is tested", filename, i+1)
		}
		assumed.Trusted[words[1]] = strings.Join(words[2:], " ")
		lines[i] = "" // the contracts keep their line numbers
	}
	return assumed, assumed.Contracts.Add(filename, strings.Join(lines, "\n"))
}

// trust makes an unknown verdict safe, if the user vouches for the method.
func (c *checker) trust(j Judgement, name string) Judgement {
	reason := c.trusted[name]
	if j.Verdict != Unknown || reason == "" {
		return j
	}
	return Judgement{Option: j.Option, Verdict: Safe, Assumed: []string{name + " is trusted: " + reason}}
}

// maxSuggestionRounds bounds how often a method is judged again, as one contract uncovers the need for the next.
const maxSuggestionRounds = 3

// suggest returns the lines of an -assume file that would settle an unknown verdict. It tries contracts for the
// calls in doubt, and offers them only if they work. Otherwise it offers to trust the method.
func (c *checker) suggest(j Judgement, name string, judgeAgain func() Judgement) []string {
	original := c.in.Contracts
	defer func() { c.in.Contracts = original }()
	c.in.Contracts = maps.Clone(original)

	var lines []string
	for round := 0; round < maxSuggestionRounds && j.Verdict == Unknown && j.Reason != interp.TooManyPaths; round++ {
		more := c.contractsFor(j.doubts)
		if len(more) == 0 || c.in.Contracts.Add("", strings.Join(more, "\n")) != nil {
			break
		}
		lines = append(lines, more...)
		j = judgeAgain()
	}
	if j.Verdict == Safe {
		return lines
	}
	return []string{"trust " + name + " its tests pass under rebuftest"}
}

// contractsFor returns a contract for the innermost call of each doubt that can be given one. It returns none
// if some doubt has no such call.
func (c *checker) contractsFor(doubts []interp.Finding) []string {
	var lines []string
	for _, doubt := range doubts {
		i := slices.IndexFunc(doubt.Calls, c.takesContract)
		if i < 0 {
			return nil
		}
		call := doubt.Calls[i].Common()
		line := "reads " + program.CalleeName(call) + " it stores none of its arguments, not even in another"
		if mayReturnArguments(call.Signature()) {
			line = "holds " + program.CalleeName(call) + " it stores its arguments only in its results"
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// takesContract reports whether a contract could describe a call, and none does yet.
func (c *checker) takesContract(call ssa.CallInstruction) bool {
	name := program.CalleeName(call.Common())
	_, isWaitedFor := call.(*ssa.Call)
	isLiteral := strings.Contains(name, "$")
	// These exist to store one argument in another, so no line that is offered for them could be true.
	isSetter := strings.Contains(name, "/protoreflect.") && (strings.Contains(name, ").Set") || strings.HasSuffix(name, ").Append"))
	return isWaitedFor && name != "" && !isLiteral && !isSetter && c.in.Contracts[name] == nil && !interp.HasModel(name)
}

// mayReturnArguments reports whether a function has a result other than a number, a string, a truth or an error.
func mayReturnArguments(signature *types.Signature) bool {
	for result := range signature.Results().Variables() {
		_, isBasic := result.Type().Underlying().(*types.Basic)
		if !isBasic && result.Type().String() != "error" {
			return true
		}
	}
	return false
}
