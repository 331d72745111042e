package rebufdebug

import (
	"strings"
	"testing"

	"github.com/rebuf/rebuf"
)

func TestAdvice(t *testing.T) {
	type traffic = rebuf.TrafficStats
	saving := func(payload, message uint64) traffic {
		return traffic{PayloadScopeSavingBytes: payload, MessageScopeSavingBytes: message}
	}
	const payloadLine, messageLine = `rebuf.WithScopes("/a.B/C"),`, `rebuf.WithMessageScopes("/a.B/C"),`
	const bulkLine = "rebuf.WithBulkAllocation(),"
	kept := saving(1<<30, 1<<30)
	kept.DryRunKeptPayload, kept.ReceivedPayloadBytes, kept.SentBytes = 1, 1<<30, 1<<31
	keptPart := func(t traffic) traffic {
		t.DryRunKeptPart = 1
		return t
	}
	echo := saving(400_000, 401_000)
	echo.SentBytes = 400_000
	for name, test := range map[string]struct {
		traffic      traffic // of ten calls, with a message each, in a process that has allocated 2 MB
		advice       advice
		saving       uint64
		reason, line string
	}{
		"payloads":            {saving(400_000, 401_000), payloadScope, 400_000, "39.1 KiB", payloadLine},
		"small fields":        {saving(0, 400_000), messageScope, 400_000, "39.1 KiB", messageLine},
		"more small fields":   {saving(100_000, 300_000), messageScope, 300_000, "", messageLine},
		"a small share":       {saving(50_000, 55_000), bulkAllocation, 50_000, "too little of the process", bulkLine},
		"small payloads":      {saving(20_000, 20_000), leaveAlone, 20_000, "Too little in each", ""},
		"small messages":      {saving(0, 9000), bulkAllocation, 9000, "Too little in each", bulkLine},
		"tiny messages":       {saving(0, 900), leaveAlone, 900, "Too little in each", ""},
		"nothing":             {traffic{}, leaveAlone, 0, "Too little in each", ""},
		"one-message streams": {traffic{ReceivedPayloadBytes: 400_000}, bulkAllocation, 0, "only Keep", bulkLine},
		"downloads":           {traffic{SentBytes: 400_100, SentPayloadBytes: 400_000}, buildInScope, 0, "Chunks", payloadLine},
		"listings":            {traffic{SentBytes: 400_000}, buildInScope, 0, "NewIn", payloadLine},
		"small listings":      {traffic{SentBytes: 50_000}, leaveAlone, 0, "Too little in each", ""},
		"both ways":           {echo, payloadScope, 400_000, "NewIn", payloadLine},
		"kept":                {kept, bulkAllocation, 1 << 30, "unsafe: it uses payloads", bulkLine},
		"a kept part":         {keptPart(saving(0, 400_000)), bulkAllocation, 400_000, "unsafe: it keeps parts", bulkLine},
		"a kept part, and payloads": {
			keptPart(saving(100_000, 300_000)), payloadScope, 100_000, "rules out a message scope", payloadLine,
		},
	} {
		test.traffic.Calls, test.traffic.ReceivedMessages = 10, 10
		process := snapshot{allocated: 2_000_000}
		got := process.advise("/a.B/C", test.traffic)
		if got.Advice != test.advice || got.SavingBytes != test.saving || got.Line != test.line {
			t.Errorf("%s: got %+v, want %s, saving %d, and the line %q", name, got, test.advice, test.saving, test.line)
		}
		if !strings.Contains(got.Reason, test.reason) {
			t.Errorf("%s: the reason is %q, want %q in it", name, got.Reason, test.reason)
		}
		if scopes := strings.Contains(got.Line, "Scopes"); scopes != (got.Command == "rebufvet -method /a.B/C ./...") {
			t.Errorf("%s: the line is %q, and the command %q", name, got.Line, got.Command)
		}
		process.bulk = true
		if got := process.advise("/a.B/C", test.traffic); test.advice == bulkAllocation && got.Advice != leaveAlone {
			t.Errorf("%s: with bulk allocation on already, the advice is %s", name, got.Advice)
		}
	}
}

func TestOddNamesStayOneWordInTheCommand(t *testing.T) {
	if got, want := shellQuote("/a.B/it's; $(x)"), `'/a.B/it'\''s; $(x)'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// The handler ignores the template's errors, so every branch is run here.
func TestPageShowsEveryFigure(t *testing.T) {
	stats := &snapshot{allocated: 1 << 63, details: map[string]details{"/a.B/Put": {sides: sides{Called: true}}}}
	stats.Stats = rebuf.Stats{
		Methods: map[string]rebuf.MethodStats{
			"/a.B/Idle": {Disabled: true},
			"/a.B/Busy": {
				Calls: 1_234_567, RecycledBytes: 3 << 30, Abandoned: rebuf.AbandonStats{Failed: 12, Overflowed: 1},
			},
		},
		Traffic: map[string]rebuf.TrafficStats{
			"/a.B/Busy": {Calls: 1},
			"/a.B/Cache": {
				MessageScopeSavingBytes: 1 << 63,
				DryRunKeptPayload:       3, DryRunKeptPart: 6, DryRunPassed: 5,
			},
			"/a.B/Put": {MessageScopeSavingBytes: 1 << 61, ReceivedBytes: 400, ReceivedPayloadBytes: 300},
		},
	}
	for _, stats.Disabled = range []bool{false, true} {
		var text strings.Builder
		if err := page().Execute(&text, newReport(stats, true)); err != nil {
			t.Fatal(err)
		}
		rest := strings.ReplaceAll(text.String(), "&nbsp;", " ")
		for _, want := range []string{
			"/a.B/Busy", "3.0 GiB", "1,234,567", "12 failed; 1 overflowed", "Disable",
			"/a.B/Idle", "No call yet", "Enable",
			"/a.B/Cache", "width: 100%", "8.0 EiB", "Try bulk allocation",
			"3 kept a payload", "6 kept a part", "5 showed nothing",
			"/a.B/Put", "Called", "width: 25%", "Worth checking: message scope", "rebufvet -method", "WithMessageScopes",
			"NewScope", "No sample", "75% payloads", "</html>",
		} {
			var found bool
			_, rest, found = strings.Cut(rest, want)
			if !found {
				t.Fatalf("no %q, or it is out of order, in:\n%s", want, &text)
			}
		}
	}
}
