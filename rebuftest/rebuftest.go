// Package rebuftest fails a test whose code misuses the memory that it borrows
// from a [rebuf.Recycler]. It takes one line:
//
//	r := rebuftest.New(t, rebuf.WithScopes(pb.Blobs_Get_FullMethodName))
//
// [Main] does the same for a whole suite, from TestMain.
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
//
// # Limits
//
//   - The access must happen after the release, so a consumer that happens to keep up passes. Bytes
//     are protected once gRPC has finished sending them too.
//   - Structs cannot be protected. An expired one has its pointers, lists and strings aimed at protected
//     memory, so following them is caught, and a write is found afterwards. A read of just a number or a
//     length is not caught: a number reads as 0xDB bytes, a length as 1, and a bool inverted. So a
//     late use may also show as an index that is out of range.
//   - While a Loan of a message from Scope.Unmarshal is held, late uses of its neighbours go unseen.
//   - A system call that is given protected bytes fails with "bad address", and does not crash.
//   - The newest 64 MiB or 4,096 released allocations are protected, over all the tests in the process.
//     Older ones are filled with 0xDB. Frozen bytes have the same allowance, and are checksummed past it.
//   - Checking ends with the test's cleanup, so call New before starting the server.
//   - If the second process cannot start, New logs why and fills released bytes instead. After another
//     call of debug.SetCrashOutput, a wrong access still crashes, but with no report.
//   - Nothing is checked while the kill switch has recycling off.
package rebuftest

import (
	"errors"
	"slices"
	"testing"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/check/trap"
	"github.com/rebuf/rebuf/internal/core"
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
//
// At the end it logs each scoped method that went unchecked, with the cure: one that had no
// call, borrowed nothing, never saw a loan expire, or received only bytes fields that were
// too small to borrow. [Strict] fails t instead.
func New(t testing.TB, opts ...rebuf.Option) *rebuf.Recycler {
	t.Helper()
	return newRecycler(t, startTraps(t), opts)
}

// Strict is an option for [New] and [Main]. It makes a scoped method that went
// unchecked a failure, and not just a line in the log. It has no effect on rebuf.New.
func Strict() rebuf.Option {
	return func(s *core.Settings) { s.Strict = true }
}

func isStrict(opts []rebuf.Option) bool {
	var s core.Settings
	for _, opt := range opts {
		opt(&s)
	}
	return s.Strict
}

// startTraps reports whether pages can be protected.
func startTraps(t reporter) bool {
	t.Helper()
	err := trap.Start()
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		t.Log("rebuftest: released bytes will be poisoned, not protected:", err)
	}
	return err == nil
}

func newRecycler(t testing.TB, traps bool, opts []rebuf.Option) *rebuf.Recycler {
	t.Helper()
	c := newChecker(t, t.Name(), traps)
	c.strict = isStrict(opts)
	r := rebuf.New(append(slices.Clip(opts), c.watch)...)
	if r.Stats().Disabled {
		t.Log("rebuftest: REBUF_DISABLE has turned recycling off, so nothing is borrowed or checked")
	}
	t.Cleanup(c.finish)
	return r
}
