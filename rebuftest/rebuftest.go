// Package rebuftest fails a test whose code misuses the memory that it borrows
// from a [rebuf.Recycler]. It takes one line:
//
//	r := rebuftest.New(t, rebuf.WithScopes(pb.Blobs_Get_FullMethodName))
//
// On Linux and macOS, frozen bytes are read-only and released ones inaccessible.
// A wrong access crashes the test binary on the spot, on whichever goroutine, and
// the output ends with a report of the method, the access and the release. The
// report comes from a second copy of the binary, which the first New starts and
// gives to debug.SetCrashOutput. That copy runs no tests, but does run the init
// functions of some imported packages.
//
// Elsewhere, released bytes are filled with 0xDB, so that a late reader gets
// nonsense, and wrong writes are found afterwards, by the end of the test.
package rebuftest

import (
	"errors"
	"slices"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/check/trap"
	"github.com/rebuf/rebuf/internal/settings"
)

// New is rebuf.New for a test. The Recycler fails t on:
//
//   - a read or write of borrowed bytes after their release;
//   - a write to frozen bytes;
//   - a second Release of a Buffer or a Loan, or any other use of a released Buffer,
//     even if the panic is recovered;
//   - a Buffer or a Loan not released, or a Scope not closed, within five seconds of
//     t's cleanup reaching the point at which New was called.
//
// Checking stops there. Whatever is still in use stays valid.
//
// NewDirtyBuffer and AllocDirty fill their memory with 0xCD, so that a byte that
// the program forgets to write shows.
//
// Only payloads are borrowed, as in production; [rebuf.WithPayloadThreshold] makes
// small test data borrow too. [rebuf.WithSampling] is ignored, since everything
// is checked.
func New(t testing.TB, opts ...rebuf.Option) *rebuf.Recycler {
	t.Helper()
	err := trap.Start()
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		t.Logf("rebuftest: released bytes will be poisoned, not protected: %v", err)
	}
	return newRecycler(t, err == nil, opts)
}

func newRecycler(t testing.TB, traps bool, opts []rebuf.Option) *rebuf.Recycler {
	t.Helper()
	c := newChecker(t, traps)
	r := rebuf.New(append(slices.Clip(opts), func(s *settings.Settings) { s.Watcher = c })...)
	if r.Stats().Disabled {
		t.Log("rebuftest: REBUF_DISABLE has turned recycling off, so nothing is borrowed or checked")
	}
	t.Cleanup(c.finish)
	return r
}
