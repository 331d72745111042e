// Package survey counts each method's traffic, and what scoping it would save. It knows no
// transport: an adapter says which method a message belongs to, and how large it is.
package survey

import (
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/rebuf/rebuf/internal/check/sample"
)

const (
	// Other stands for all the methods that are not counted under their own names.
	Other = "other"
	// MaxNames bounds the methods that are.
	MaxNames = 1000
)

// A Survey has the counts of one Recycler. It is safe for concurrent use.
type Survey struct {
	isOwn   func(name string) bool
	methods sync.Map // from name to *Method; it only grows

	mu    sync.Mutex // held to add to methods
	names int
}

// New returns a Survey. IsOwn reports whether a name is one that the program itself contains.
func New(isOwn func(name string) bool) *Survey { return &Survey{isOwn: isOwn} }

// Method returns where to count a call. Unless the caller vouches that the name is the
// program's own, it may be a peer's, and is used only if it is known to be that too.
func (s *Survey) Method(name string, vouched bool) *Method {
	if m := s.Named(name, vouched); m != nil {
		return m
	}
	if m := s.find(Other); m != nil {
		return m
	}
	return s.add(Other)
}

// Named is Method, but returns nil for a name that it would not use.
func (s *Survey) Named(name string, vouched bool) *Method {
	if m := s.find(name); m != nil {
		return m
	}
	// Prometheus fails a whole scrape for one label that is not UTF-8.
	if (vouched || s.isOwn(name)) && utf8.ValidString(name) {
		return s.add(name)
	}
	return nil
}

func (s *Survey) find(name string) *Method {
	found, _ := s.methods.Load(name)
	m, _ := found.(*Method)
	return m
}

func (s *Survey) add(name string) *Method {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == MaxNames && s.find(name) == nil {
		name = Other
	}
	if m := s.find(name); m != nil {
		return m
	}
	if name != Other {
		s.names++
	}
	m := newMethod(strings.Clone(name)) // so as not to pin what the name is part of
	s.methods.Store(m.Name, m)
	return m
}

// Methods yields those that have had a call.
func (s *Survey) Methods(yield func(*Method) bool) {
	s.methods.Range(func(_, m any) bool { return yield(m.(*Method)) })
}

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
