// Package survey counts each method's traffic, and what scoping it would save. It knows no
// transport: an adapter says which method a message belongs to, and how large it is.
package survey

import (
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/rebuf/rebuf/internal/block"
	"github.com/rebuf/rebuf/internal/check/sample"
)

const (
	// Other stands for all the methods that are not counted under their own names.
	Other = "other"
	// MaxNames bounds the methods that are.
	MaxNames = 1000
)

// A Method has the counts of one method's calls, served and made alike.
type Method struct {
	Name                    string
	Sides                   block.Sides
	Calls, ReceivedMessages atomic.Uint64
	// PayloadSaving and MessageSaving are the bytes that each kind of scope would have recycled.
	PayloadSaving, MessageSaving atomic.Uint64
	Received, Sent               Flow
	DryRun                       sample.Verdicts
}

// A Survey has the counts of one Recycler. It is safe for concurrent use.
type Survey struct {
	// IsOwn reports whether a name is one that the program itself contains.
	IsOwn   func(name string) bool
	methods sync.Map // from name to *Method; it only grows

	mu    sync.Mutex // held to add to methods
	names int
}

// Method returns where to count a call. Unless the caller vouches that the name is the
// program's own, it may be a peer's, and is used only if it is known to be that too.
func (s *Survey) Method(name string, vouched bool) *Method {
	if m, found := s.methods.Load(name); found {
		return m.(*Method)
	}
	// Prometheus fails a whole scrape for one label that is not UTF-8.
	if !vouched && !s.IsOwn(name) || !utf8.ValidString(name) {
		return s.Method(Other, true)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	m, found := s.methods.Load(name)
	if !found && s.names == MaxNames {
		name = Other
		m, found = s.methods.Load(name)
	}
	if !found {
		name = strings.Clone(name) // so as not to pin what it is part of
		m = &Method{Name: name, Received: Flow{received: true}}
		s.methods.Store(name, m)
	}
	if !found && name != Other {
		s.names++
	}
	return m.(*Method)
}

// Methods yields those that have had a call.
func (s *Survey) Methods(yield func(*Method) bool) {
	s.methods.Range(func(_, m any) bool { return yield(m.(*Method)) })
}
