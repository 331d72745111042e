package guard

// This file has what the guard concludes from a collection.

// A tally sums the weights of samples by what a collection has shown of them.
type tally struct {
	untested int64 // made while the collection was running
	tested   int64 // tested for the first time
	survived int64 // the part of tested that is alive
	young    int64 // alive, and less than keptAge old; it includes survived
	kept     int64 // alive, and older
	// growing has survived two collections, over which the live heap has grown by more than the budget.
	growing int64
}

// add counts s, and reports whether it is still alive.
func (t *tally) add(s *sample) (alive bool) {
	if s.age == 0 && s.witness.Value() != nil {
		t.untested += s.weight
		return true
	}
	if s.age == 0 {
		t.tested += s.weight
	}
	if s.object.Value() == nil {
		return false
	}
	s.age++
	if s.age == 1 {
		t.survived += s.weight
	}
	if s.age > 1 && liveHeap.Load()-s.heap > budget.Load() {
		t.growing += s.weight
	}
	if s.age < keptAge {
		t.young += s.weight
	} else {
		t.kept += s.weight
	}
	return true
}

func afterCollection() {
	mu.Lock()
	defer mu.Unlock()
	readBudget()
	bySource := make(map[*Source]*tally)
	for _, source := range exact {
		bySource[source] = new(tally)
	}
	alive := samples[:0]
	for _, s := range samples {
		if bySource[s.source] == nil {
			bySource[s.source] = new(tally)
		}
		if bySource[s.source].add(&s) {
			alive = append(alive, s)
		}
	}
	samples = alive

	var all tally
	exact = exact[:0]
	for source, t := range bySource {
		all.untested += t.untested
		all.tested += t.tested
		all.survived += t.survived
		source.exact.Store(t.losesChunks(source.exact.Load()))
		if source.exact.Load() {
			source.cleared.Store(false)
			exact = append(exact, source)
		} else if t.tested > 0 && t.young+t.kept <= budget.Load()/typeShare/2 {
			source.cleared.Store(true)
		}
	}
	renewBudget(all)

	if len(samples) > 0 || len(exact) > 0 {
		schedule()
	} else {
		samples = nil
	}
}

// losesChunks judges one type, given whether it has lost them already.
func (t *tally) losesChunks(lost bool) bool {
	limit := budget.Load()
	// A kept part also pins whatever the program has stored in its neighbours, which no sample weighs.
	if t.growing >= 2*sampleEvery {
		return true
	}
	if lost {
		return t.kept > limit/typeShare/2 || t.young > limit/2
	}
	// Exposure allows for one kept part of each message. A program that keeps many shows itself
	// sooner than keptAge, since most of what it has just received is alive.
	keepsMost := t.survived > limit && t.survived > t.tested/2
	return t.kept > limit/typeShare || keepsMost
}

// renewBudget gives back the exposure that the collection has tested, and charges for what has
// survived instead. The caller holds the lock.
func renewBudget(all tally) {
	tested := exposed.Load()
	if all.untested > 0 {
		tested = tested * all.tested / (all.tested + all.untested)
	}
	var atRisk int64
	pinned = 0
	for i := range samples {
		s := &samples[i]
		if s.age == 1 {
			// Large messages that are in use survive too, and are far larger than their exposure.
			s.risk = s.weight * min(tested, all.survived) / max(all.survived, 1)
		}
		if s.age < keptAge {
			atRisk += s.risk
		} else {
			pinned += s.weight
		}
	}
	taken.Store(pinned + atRisk)
	exposed.Add(-tested)
}
