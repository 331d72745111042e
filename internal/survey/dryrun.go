package survey

import (
	"sync/atomic"

	"github.com/rebuf/rebuf/internal/check/sample"
)

// Verdicts counts a method's samples in the dry run, by what became of them.
type Verdicts struct{ Passed, KeptPayload, KeptPart atomic.Uint64 }

// Passed implements sample.Judge.
func (s *Survey) Passed(method string) { s.Method(method, true).DryRun.Passed.Add(1) }

// Failed implements sample.Judge. An unscoped method may go on keeping its messages for
// good, so only its first kept payload and its first kept part are news.
func (s *Survey) Failed(method string, kind sample.Kind) (isNews bool) {
	verdicts := s.Method(method, true).DryRun
	count := &verdicts.KeptPayload // which a late write shows too
	if kind == sample.KeptPart {
		count = &verdicts.KeptPart
	}
	total := count.Add(1)
	return total == 1
}
