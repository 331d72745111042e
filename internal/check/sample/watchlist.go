package sample

import (
	"math"
	"runtime"
	"slices"
	"time"
	"weak"

	"github.com/rebuf/rebuf/internal/check"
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
	newcomers []suspect // for the next round
	round     []suspect
	roundEnd  int64 // a count of collections
	// goroutines is the count at the round's start, and so includes every one
	// that holds a suspect throughout.
	goroutines int
}

type suspect struct {
	arrays, parts []weak.Pointer[byte]
	kind          Kind // of fault that its survival would be, at the latest look
	history       *check.History
	judge         Judge
	ended         time.Time
	callEnded     bool
	written       bool
}

func (w *watchlist) empty() bool { return len(w.newcomers)+len(w.round) == 0 }

func (w *watchlist) add(p *sample) {
	if len(w.newcomers) >= maxSuspects {
		return
	}
	s := suspect{
		parts: p.parts, history: p.history, judge: p.judge,
		ended: p.ended, callEnded: p.callEnded, written: p.written,
	}
	for _, data := range p.arrays {
		s.arrays = append(s.arrays, weak.Make(&data[0]))
	}
	w.newcomers = append(w.newcomers, s)
}

// look returns the suspects that the collector has taken, and the others with their kind.
func look(all []suspect) (collected, survivors []suspect) {
	isAlive := func(p weak.Pointer[byte]) bool { return p.Value() != nil }
	for _, s := range all {
		switch {
		case slices.ContainsFunc(s.arrays, isAlive):
			s.kind = KeptAfterRelease
		case slices.ContainsFunc(s.parts, isAlive):
			s.kind = KeptPart
		default:
			collected = append(collected, s)
			continue
		}
		survivors = append(survivors, s)
	}
	return collected, survivors
}

func (s *suspect) finding() finding { return finding{s.kind, siteOf(s.history)} }

// review ends the round if it is over. It returns the suspects that the collector has
// taken, and those of the sites that are at fault.
func (w *watchlist) review(oneIn int) (collected, kept []suspect) {
	expired := func(s suspect) bool { return time.Since(s.ended) > maxWatch }
	w.newcomers, w.round = slices.DeleteFunc(w.newcomers, expired), slices.DeleteFunc(w.round, expired)
	if len(w.round) > 0 && collections() < w.roundEnd {
		return nil, nil
	}

	collected, survivors := look(w.round)
	excusable := mostSampled(deadSlices*w.goroutines, oneIn)
	counts, guilty := make(map[finding]int), make(map[finding]bool)
	for _, s := range survivors {
		f := s.finding()
		counts[f]++
		if counts[f] > excusable || s.callEnded {
			guilty[f] = true
		}
	}
	kept, survivors = partition(survivors, func(s suspect) bool { return guilty[s.finding()] })

	w.round, w.newcomers = slices.Concat(survivors[max(len(survivors)-maxSuspects, 0):], w.newcomers), nil
	w.roundEnd, w.goroutines = collections()+roundCycles, runtime.NumGoroutine()
	return collected, kept
}

func partition(all []suspect, matches func(suspect) bool) (matching, others []suspect) {
	for _, s := range all {
		if matches(s) {
			matching = append(matching, s)
		} else {
			others = append(others, s)
		}
	}
	return matching, others
}

// mostSampled returns a count that the samples among so many slices exceed less
// than once in ten thousand times.
func mostSampled(population, oneIn int) int {
	expected := float64(population) / float64(oneIn)
	return min(population, int(expected+5*math.Sqrt(expected))+2)
}

func collections() int64 { return idle.ReadMetric("/gc/cycles/total:gc-cycles") }
