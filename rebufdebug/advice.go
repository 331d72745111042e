package rebufdebug

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/survey"
)

// An advice is what to do with a method.
type advice string

const (
	payloadScope   advice = "payload scope"
	messageScope   advice = "message scope"
	buildInScope   advice = "build in the scope"
	bulkAllocation advice = "bulk allocation"
	leaveAlone     advice = "leave alone"
)

const (
	// minSaving is what a scope must save of the average message to repay its own work.
	minSaving = 4 << 10
	// minShare is what it must save of the process's allocation to be worth its rules.
	minShare = 0.03
	// Bulk allocation does nothing unless the average message has this much in small parts, or in payloads.
	minBulkParts, minBulkPayload = 256, 16 << 10
)

// A verdict is the advice for one method.
type verdict struct {
	// SavingBytes is what the better kind of scope would save of received messages, even if neither
	// is advised.
	SavingBytes uint64
	// Share is that as a fraction of the process's allocation. If the advice is to build in the
	// scope, it is the fraction that the method sends.
	Share  float64
	Advice advice
	Reason string
	// Command checks whether the method is safe to scope. It is empty unless Line scopes it.
	Command string
	// Line is the option to paste. It is empty if the method is to be left alone.
	Line string
}

func (s *snapshot) advise(name string, t rebuf.TrafficStats) verdict {
	v := verdict{SavingBytes: t.PayloadScopeSavingBytes, Advice: payloadScope}
	// A message scope's stricter rules must buy twice the saving, or a saving where payloads give none.
	prefersWhole := t.MessageScopeSavingBytes/2 >= t.PayloadScopeSavingBytes && t.DryRunKeptPart == 0
	if prefersWhole || perMessage(v.SavingBytes, t) < minSaving {
		v = verdict{SavingBytes: t.MessageScopeSavingBytes, Advice: messageScope}
	}
	v.Share = s.share(v.SavingBytes)
	if name == survey.Other {
		v.Advice, v.Reason = leaveAlone, "Calls whose names a peer chose, or that came past the limit on names."
		return v
	}

	v.Reason = objection(v, t)
	buildingPays := t.DryRunKeptPayload == 0 && t.SentBytes/max(t.Calls, 1) >= minSaving && s.share(t.SentBytes) >= minShare
	switch {
	case v.Reason == "":
		v.Reason = formatBytes(perMessage(v.SavingBytes, t)) + " for each message."
		if t.DryRunKeptPart > 0 {
			v.Reason += " It keeps other parts, which rules out a message scope."
		}
		if buildingPays {
			v.Reason += " " + howToBuild(t)
		}
	case buildingPays && t.SentBytes > v.SavingBytes:
		v.Advice, v.Share, v.Reason = buildInScope, s.share(t.SentBytes), howToBuild(t)
	case !s.bulk && bulkHelps(t):
		v.Advice, v.Line = bulkAllocation, "rebuf.WithBulkAllocation(),"
		v.Reason += " Bulk allocation lets nothing expire, and covers every method."
		return v
	default:
		v.Advice = leaveAlone
		return v
	}
	v.Command, v.Line = "rebufvet -method "+shellQuote(name)+" ./...", fmt.Sprintf("rebuf.WithScopes(%q),", name)
	if v.Advice == messageScope {
		v.Line = fmt.Sprintf("rebuf.WithMessageScopes(%q),", name)
	}
	return v
}

func perMessage(bytes uint64, t rebuf.TrafficStats) uint64 { return bytes / max(t.ReceivedMessages, 1) }

func bulkHelps(t rebuf.TrafficStats) bool {
	smallParts := t.MessageScopeSavingBytes - min(t.PayloadScopeSavingBytes, t.MessageScopeSavingBytes)
	return perMessage(smallParts, t) >= minBulkParts || perMessage(t.ReceivedPayloadBytes, t) >= minBulkPayload
}

// objection returns why a method's received messages should not get the scope that v names, or "".
func objection(v verdict, t rebuf.TrafficStats) string {
	repaysItself := perMessage(v.SavingBytes, t) >= minSaving
	switch {
	case t.DryRunKeptPayload > 0:
		return "A scope is unsafe: it uses payloads after any scope would recycle them, unless it calls Keep."
	case repaysItself && t.DryRunKeptPart > 0 && v.Advice == messageScope:
		return "A scope is unsafe: it keeps parts that a message scope would recycle."
	case repaysItself && v.Share < minShare:
		return "A scope would save too little of the process's allocation."
	case repaysItself:
		return ""
	case perMessage(t.ReceivedPayloadBytes, t) >= minSaving:
		return "Its payloads are in failed calls, or are their stream's last, which only Keep recycles."
	}
	return "Too little in each message for a scope."
}

func howToBuild(t rebuf.TrafficStats) string {
	if t.SentPayloadBytes >= t.SentBytes/2 {
		return "If it allocates the payloads that it sends, take them from Scope.Alloc. Buffers and Chunks do that with no scope."
	}
	return "If it builds what it sends for each call, use NewIn, MakeIn and CloneIn. They do not recycle strings."
}

// shellQuote returns a word that a shell reads as name, whatever characters that has.
func shellQuote(name string) string {
	isOdd := func(c rune) bool {
		return !strings.ContainsRune("/._", c) && !unicode.IsLetter(c) && !unicode.IsDigit(c)
	}
	if name != "" && !strings.ContainsFunc(name, isOdd) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}
