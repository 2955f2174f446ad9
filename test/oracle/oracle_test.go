package oracle

import (
	"flag"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	firstSeed    = flag.Uint64("oracle.seed", 1, "the seed of the first history")
	historyCount = flag.Uint64("oracle.count", 1200, "how many histories to run, each with the next seed")
	stopAtFirst  = flag.Bool("oracle.stop", false, "begin no history once one has gone wrong")
)

// tally sums up the histories that have run.
type tally struct {
	mu     sync.Mutex
	states map[string]int
	failed map[outcome][]uint64
	// shortest holds the story that is easiest to read, for each outcome.
	shortest map[outcome]*history
}

func (t *tally) add(h *history) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for state := range h.states {
		t.states[state]++
	}
	if h.violation == "" {
		return
	}
	t.failed[h.violation] = append(t.failed[h.violation], h.seed)
	if known := t.shortest[h.violation]; known == nil || len(h.story) < len(known.story) {
		t.shortest[h.violation] = h
	}
}

func TestHistories(t *testing.T) {
	// Almost nothing outlives a history, so the default would collect all the time.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	sum := tally{states: map[string]int{}, failed: map[outcome][]uint64{}, shortest: map[outcome]*history{}}
	var begun atomic.Uint64
	var stop atomic.Bool
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := begun.Add(1); n <= *historyCount && !stop.Load(); n = begun.Add(1) {
				h := run(t, *firstSeed+n-1)
				if *historyCount == 1 && h.violation == "" {
					t.Log(h)
				}
				if *stopAtFirst && h.violation != "" {
					stop.Store(true)
				}
				sum.add(h)
			}
		})
	}
	workers.Wait()

	for _, what := range slices.Sorted(maps.Keys(sum.failed)) {
		seeds := slices.Sorted(slices.Values(sum.failed[what]))
		t.Errorf("%s in %d histories, first with the seeds %v. The shortest has %s",
			what, len(seeds), seeds[:min(len(seeds), 10)], sum.shortest[what])
	}
	const enoughForEveryState = 1000
	if *historyCount < enoughForEveryState || stop.Load() {
		return
	}
	for _, state := range interesting {
		t.Logf("%6d histories: %s", sum.states[state], state)
		if sum.states[state] == 0 {
			t.Errorf("no history reaches this state: %s", state)
		}
	}
}

func TestASeedDeterminesItsHistory(t *testing.T) {
	for seed := range uint64(50) {
		if first, second := run(t, seed).String(), run(t, seed).String(); first != second {
			t.Fatalf("one run has %s\nand another has %s", first, second)
		}
	}
}
