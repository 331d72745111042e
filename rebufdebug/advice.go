package rebufdebug

import (
	"fmt"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/survey"
)

// An advice is what to do with a method.
type advice string

const (
	payloadScope advice = "payload scope"
	messageScope advice = "message scope"
	leaveAlone   advice = "leave alone"
)

// minSaving is what a scope must save of the average message to repay its own work.
const minSaving = 4 << 10

// A verdict is the advice for one method.
type verdict struct {
	// SavingBytes is what the better kind of scope would save, even if neither is advised.
	SavingBytes uint64
	Advice      advice
	Reason      string
	// Line is the option to paste. It is empty if the method is to be left alone.
	Line string
}

func advise(name string, t rebuf.TrafficStats) verdict {
	pays := func(saving uint64) bool { return saving > 0 && saving/max(t.ReceivedMessages, 1) >= minSaving }
	v := verdict{t.PayloadScopeSavingBytes, payloadScope, "", fmt.Sprintf("rebuf.WithScopes(%q),", name)}
	// A message scope's stricter rules must buy twice the saving, or a saving where payloads give none.
	prefersWhole := t.MessageScopeSavingBytes/2 >= t.PayloadScopeSavingBytes && t.DryRunKeptPart == 0
	if prefersWhole || !pays(v.SavingBytes) {
		v = verdict{t.MessageScopeSavingBytes, messageScope, "", fmt.Sprintf("rebuf.WithMessageScopes(%q),", name)}
	}

	switch {
	case name == survey.Other:
		v.Reason = "Calls whose names a peer chose, or that came past the limit on names."
	case t.DryRunKeptPayload > 0:
		v.Reason = "It uses payloads after any scope would recycle them. Have it clone or Keep them first."
	case pays(v.SavingBytes) && t.DryRunKeptPart > 0 && v.Advice == messageScope:
		v.Reason = "It keeps parts that a message scope would recycle. Have it clone or Keep them first."
	case pays(v.SavingBytes):
		v.Reason = formatBytes(v.SavingBytes/max(t.ReceivedMessages, 1)) + " for each message."
		if t.DryRunKeptPart > 0 {
			v.Reason += " It keeps other parts, which rules out a message scope."
		}
		return v
	case pays(t.ReceivedPayloadBytes):
		v.Reason = "Its payloads are in failed calls, or are their stream's last, which only Keep recycles."
	case t.SentPayloadBytes/max(t.Calls, 1) >= minSaving:
		v.Reason = "Its payloads go out. To save their allocation, send them from Alloc, Buffers or Chunks."
	default:
		v.Reason = "Too little in each message."
	}
	v.Advice, v.Line = leaveAlone, ""
	return v
}
