package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/rebuf/rebuf"
	"github.com/rebuf/rebuf/internal/testpb"
)

// accept checks the next incoming message.
func (e *endpoint) accept(blob *testpb.Blob) {
	if e.received == len(e.incoming) || blob.GetId() != e.plan.number {
		e.report(fmt.Errorf("message %d of %d says that it belongs to call %d", e.received+1, len(e.incoming), blob.GetId()))
		return
	}
	m := e.incoming[e.received]
	e.received++
	e.latest, e.latestParts = blob.GetData(), blob.GetParts()
	e.verifyParts("a message just received", e.latestParts)
	e.verify("a payload just received from "+sources[m.source].name, e.latest, m.content)
	if m.loaned {
		e.takeLoan(blob, m.content)
	}
	if m.kept {
		if e.plan.method != unscopedUnary {
			e.scope.Abandon()
		}
		e.keepLatest()
	}
}

// takeLoan keeps the latest message with a Loan.
func (e *endpoint) takeLoan(blob *testpb.Blob, want []byte) {
	k := keepsake{plan: e.plan, data: blob.GetData(), want: want, message: blob, loan: e.scope.Keep(blob)}
	switch {
	case e.side == "client":
		e.loans = append(e.loans, k)
	case e.plan.variant%3 == 0:
		k.loan.Release() // the call needs the message for a while yet
	default:
		e.store(k)
	}
}

// passLoansOn gives a client's Loans to the keeper, which may release them at once.
func (e *endpoint) passLoansOn() {
	for _, k := range e.loans {
		e.store(k)
	}
}

// receive takes a stream's next message, which ends the life of the one before.
func (e *endpoint) receive(recv func() (*testpb.Blob, error)) error {
	e.recheckLatest()
	blob, err := recv()
	if err == nil {
		e.accept(blob)
	} else if e.plan.variant%4 == 0 && e.received > 0 && !e.incoming[e.received-1].loaned {
		e.keepLatest() // a stream's last message stays valid for good, unless it was kept
	}
	return err
}

// receiveRest reads a stream to its end.
func (e *endpoint) receiveRest(recv func() (*testpb.Blob, error)) error {
	for {
		if err := e.receive(recv); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// recheckLatest is called at the last moment that the latest payload is valid.
func (e *endpoint) recheckLatest() {
	if e.received > 0 {
		e.verify("a received payload, before its expiry", e.latest, e.incoming[e.received-1].content)
		e.verifyParts("a received message, before its expiry", e.latestParts)
	}
}

// keepLatest keeps only the end of the payload, which is enough to hold it all.
func (e *endpoint) keepLatest() {
	if e.received > 0 {
		want := e.incoming[e.received-1].content
		skip := min(len(want), len(e.latest)) / 4
		e.store(keepsake{plan: e.plan, data: e.latest[skip:], want: want[skip:], message: &testpb.Blob{Parts: e.latestParts}})
	}
}

func (e *endpoint) verify(what string, got, want []byte) {
	if err := e.tally.compare(got, want); err != nil {
		e.report(fmt.Errorf("%s: %w", what, err))
	}
}

func (t *tally) compare(got, want []byte) error {
	if bytes.Equal(got, want) {
		t.verifiedBytes.Add(int64(len(got)))
		return nil
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("wrong byte at %d of %d: %#02x, want %#02x", i, len(want), got[i], want[i])
		}
	}
	return fmt.Errorf("wrong length: %d bytes, want %d", len(got), len(want))
}

// A keeper holds payloads past their calls, as a cache would, for long enough
// that collections and churn come between their calls and their last check.
type keeper struct {
	mu    sync.Mutex // guards the rest
	slots [512]keepsake
	next  int
}

type keepsake struct {
	plan       *plan // nil in an empty slot
	data, want []byte
	message    *testpb.Blob // whose parts are kept too; may be nil
	loan       rebuf.Loan   // empty if the data has no expiry
}

// swap stores k in place of the oldest, which it returns.
func (r *keeper) swap(k keepsake) keepsake {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next = (r.next + 1) % len(r.slots)
	k, r.slots[r.next] = r.slots[r.next], k
	return k
}

func (e *endpoint) keep(data, want []byte) { e.store(keepsake{plan: e.plan, data: data, want: want}) }

func (e *endpoint) store(k keepsake) { e.checkKept(e.kept.swap(k)) }

func (s *soak) checkKept(k keepsake) {
	if k.plan == nil {
		return
	}
	defer k.loan.Release()
	s.tally.kept.Add(1)
	if k.loan != (rebuf.Loan{}) {
		s.tally.loans.Add(1)
	}
	err := s.tally.compare(k.data, k.want)
	if err == nil && k.message != nil {
		err = s.planner.checkParts(k.message.GetParts(), k.plan.number)
	}
	if err != nil {
		s.fail(fmt.Errorf("what was kept from %v: %w", k.plan, err))
	}
}

func (s *soak) dropKept() {
	for range len(s.kept.slots) {
		s.checkKept(s.kept.swap(keepsake{}))
	}
}
