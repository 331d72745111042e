package main

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/rebuf/rebuf/internal/testpb"
)

// Every message of a call has the same small tree of parts beside its payload, which a
// message scope lends. The call's number decides the tree.

// parts returns the parts of a given call's messages.
func (pl *planner) parts(number int64) []*testpb.Blob { return pl.subtree(number, 2) }

func (pl *planner) subtree(id int64, depth int) []*testpb.Blob {
	var parts []*testpb.Blob
	for i := range partCount(id, depth) {
		id := partID(id, i)
		parts = append(parts, &testpb.Blob{Id: id, Data: pl.partData(id), Note: partNote(id), Parts: pl.subtree(id, depth-1)})
	}
	return parts
}

func partCount(id int64, depth int) int { return int(id%4) * min(depth, 1) }

func partID(parent int64, i int) int64 { return (parent*7919 + int64(i)*104729) % 1_000_000_007 }

func (pl *planner) partData(id int64) []byte { return pl.corpus[id%(1<<20):][:id%61] }

func partNote(id int64) string { return strconv.FormatInt(id, 36) }

// checkParts returns an error unless parts are those of the given call.
func (pl *planner) checkParts(parts []*testpb.Blob, number int64) error {
	return pl.checkSubtree(parts, number, 2)
}

func (pl *planner) checkSubtree(parts []*testpb.Blob, id int64, depth int) error {
	if want := partCount(id, depth); len(parts) != want {
		return fmt.Errorf("wrong value: %d parts, want %d", len(parts), want)
	}
	for i, part := range parts {
		id := partID(id, i)
		if part.GetId() != id || part.GetNote() != partNote(id) || !bytes.Equal(part.GetData(), pl.partData(id)) {
			return fmt.Errorf("wrong value: part %d has id %d, note %q and data %x", id, part.GetId(), part.GetNote(), part.GetData())
		}
		if err := pl.checkSubtree(part.GetParts(), id, depth-1); err != nil {
			return err
		}
	}
	return nil
}

func (e *endpoint) verifyParts(what string, parts []*testpb.Blob) {
	if err := e.planner.checkParts(parts, e.plan.number); err != nil {
		e.report(fmt.Errorf("%s: %w", what, err))
	}
}
