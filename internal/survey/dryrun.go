package survey

import "github.com/rebuf/rebuf/internal/check/sample"

// Passed implements sample.Judge.
func (s *Survey) Passed(method string) { s.Method(method, true).Passed.Add(1) }

// Failed implements sample.Judge. An unscoped method may go on keeping its messages for
// good, so only the first fault of each kind is news.
func (s *Survey) Failed(method string, kind sample.Kind) (isNews bool) {
	m := s.Method(method, true)
	count := &m.Written
	if kind == sample.KeptAfterRelease {
		count = &m.Kept
	}
	total := count.Add(1)
	return total == 1
}
