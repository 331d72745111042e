package sample

import (
	"math"
	"runtime"
	"slices"
	"time"
	"weak"

	"github.com/rebuf/rebuf/internal/idle"
)

const (
	// roundCycles is the collections in a round: one that may have started
	// already, and two to empty a sync.Pool that holds a used message.
	roundCycles = 3

	// maxSuspects bounds both a round's newcomers and its survivors.
	maxSuspects = 1024
	maxWatch    = time.Hour

	// deadSlices is how many released slices from one site a goroutine may hold
	// innocently, such as a stream's first message and its previous one.
	deadSlices = 2
)

// A watchlist finds released samples that the program still refers to.
//
// The collector sees references, not uses, and a correct program has some that
// are dead: in a message that it reuses, or one that it keeps for another field.
// A goroutine that is waiting on a quiet stream can hold them for any length of
// time, but it only holds a few, while a cache holds many. So a site is reported
// when it has more survivors than the goroutines could account for. Memory that
// was released after its handler returned has no such excuse.
//
// Suspects are looked at once a round and no oftener, since looking through a
// weak pointer during a collection keeps the memory alive.
type watchlist struct {
	newcomers []*sample // for the next round
	round     []*sample
	roundEnd  int64 // a count of collections
	// goroutines is the count at the round's start, and so includes every one
	// that holds a suspect throughout.
	goroutines int
}

func (w *watchlist) empty() bool { return len(w.newcomers)+len(w.round) == 0 }

// add lets go of p's bytes, and watches them if there is room.
func (w *watchlist) add(p *sample) {
	for _, data := range p.held {
		p.arrays = append(p.arrays, weak.Make(&data[0]))
	}
	p.held = nil
	if len(w.newcomers) < maxSuspects {
		w.newcomers = append(w.newcomers, p)
	}
}

// review ends the round if it is over, and calls note for each suspect of the sites that are at fault.
func (w *watchlist) review(oneIn int, note func(Kind, *sample)) {
	expired := func(p *sample) bool { return time.Since(p.ended) > maxWatch }
	w.newcomers, w.round = slices.DeleteFunc(w.newcomers, expired), slices.DeleteFunc(w.round, expired)
	if len(w.round) > 0 && collections() < w.roundEnd {
		return
	}

	isAlive := func(p weak.Pointer[byte]) bool { return p.Value() != nil }
	survivors := make(map[finding][]*sample)
	for _, p := range w.round {
		switch payload, part := p.finding(KeptAfterRelease), p.finding(KeptPart); {
		case slices.ContainsFunc(p.arrays, isAlive):
			survivors[payload] = append(survivors[payload], p)
		case slices.ContainsFunc(p.parts, isAlive):
			survivors[part] = append(survivors[part], p)
		case p.verdicts != nil && !p.written:
			p.verdicts.Passed.Add(1)
		}
	}
	var excused []*sample
	for f, suspects := range survivors {
		if len(suspects) <= mostSampled(deadSlices*w.goroutines, oneIn) &&
			!slices.ContainsFunc(suspects, func(p *sample) bool { return p.callEnded }) {
			excused = append(excused, suspects...)
			continue
		}
		for _, p := range suspects {
			note(f.kind, p)
		}
	}
	slices.SortFunc(excused, func(a, b *sample) int { return b.ended.Compare(a.ended) }) // the newest first
	w.round, w.newcomers = slices.Concat(excused[:min(len(excused), maxSuspects)], w.newcomers), nil
	w.roundEnd, w.goroutines = collections()+roundCycles, runtime.NumGoroutine()
}

// mostSampled returns a count that the samples among so many slices exceed less
// than once in ten thousand times.
func mostSampled(population, oneIn int) int {
	expected := float64(population) / float64(oneIn)
	return min(population, int(expected+5*math.Sqrt(expected))+2)
}

func collections() int64 { return idle.ReadMetric("/gc/cycles/total:gc-cycles") }
