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
	kept := saving(1<<30, 1<<30)
	kept.DryRunKeptPayload = 1
	keptPart := func(t traffic) traffic {
		t.DryRunKeptPart = 1
		return t
	}
	for name, test := range map[string]struct {
		traffic      traffic // of ten calls, with a message each
		advice       advice
		saving       uint64
		reason, line string
	}{
		"payloads":            {saving(400_000, 401_000), payloadScope, 400_000, "39.1 KiB", payloadLine},
		"small fields":        {saving(0, 400_000), messageScope, 400_000, "39.1 KiB", messageLine},
		"more small fields":   {saving(100_000, 300_000), messageScope, 300_000, "", messageLine},
		"tiny messages":       {saving(0, 9000), leaveAlone, 9000, "Too little", ""},
		"nothing":             {traffic{}, leaveAlone, 0, "Too little", ""},
		"one-message streams": {traffic{ReceivedPayloadBytes: 400_000}, leaveAlone, 0, "only Keep", ""},
		"downloads":           {traffic{SentPayloadBytes: 400_000}, leaveAlone, 0, "Chunks", ""},
		"kept":                {kept, leaveAlone, 1 << 30, "clone or Keep", ""},
		"a kept part":         {keptPart(saving(0, 400_000)), leaveAlone, 400_000, "keeps parts", ""},
		"a kept part, and payloads": {
			keptPart(saving(100_000, 300_000)), payloadScope, 100_000, "rules out a message scope", payloadLine,
		},
	} {
		test.traffic.Calls, test.traffic.ReceivedMessages = 10, 10
		got := advise("/a.B/C", test.traffic)
		if got.Advice != test.advice || got.SavingBytes != test.saving || got.Line != test.line {
			t.Errorf("%s: got %+v, want %s, saving %d, and the line %q", name, got, test.advice, test.saving, test.line)
		}
		if !strings.Contains(got.Reason, test.reason) {
			t.Errorf("%s: the reason is %q, want %q in it", name, got.Reason, test.reason)
		}
	}
}

// The handler ignores the template's errors, so every branch is run here.
func TestPageShowsEveryFigure(t *testing.T) {
	stats := rebuf.Stats{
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
			"/a.B/Cache", "8.0 EiB", "width: 100%", "leave alone",
			"3 kept a payload", "6 kept a part", "5 passed",
			"/a.B/Put", "WithMessageScopes", "width: 25%", "message scope", "No result", "75% payloads", "</html>",
		} {
			var found bool
			_, rest, found = strings.Cut(rest, want)
			if !found {
				t.Fatalf("no %q, or it is out of order, in:\n%s", want, &text)
			}
		}
	}
}
