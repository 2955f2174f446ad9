package diff

import (
	"runtime"
	"sync"

	"github.com/addonmanager/addon-manager/internal/object"
)

// Memo remembers comparisons from one plan to the next. Objects are never changed in place,
// so it cannot change a result. A nil Memo remembers nothing.
type Memo struct {
	known map[*object.Object]remembered
}

// Pair is a manifest and its live object.
type Pair struct {
	Intent
	Live *object.Object
}

type remembered struct {
	digest     string
	autoscaled bool
	result     Comparison
}

// Compare compares each pair, on every core for those that it does not know.
func (m *Memo) Compare(pairs []Pair) []Comparison {
	results := make([]Comparison, len(pairs))
	var unknown []int
	for i, pair := range pairs {
		if r := m.recall(pair.Live); r.digest == pair.Manifest.Digest && r.autoscaled == pair.Autoscaled {
			results[i] = r.result
		} else {
			unknown = append(unknown, i)
		}
	}
	var workers sync.WaitGroup
	count := min(runtime.GOMAXPROCS(0), len(unknown))
	for worker := range count {
		workers.Go(func() {
			for n := worker; n < len(unknown); n += count {
				pair := pairs[unknown[n]]
				results[unknown[n]] = pair.Compare(pair.Live)
			}
		})
	}
	workers.Wait()
	for _, i := range unknown {
		m.Remember(pairs[i], results[i])
	}
	// Outdated versions are dropped in batches, since that takes a walk over all pairs.
	const slack = 100
	if m != nil && len(m.known) > len(pairs)+slack {
		clear(m.known)
		for i, pair := range pairs {
			m.Remember(pair, results[i])
		}
	}
	return results
}

func (m *Memo) recall(live *object.Object) remembered {
	if m == nil {
		return remembered{}
	}
	return m.known[live]
}

// Remember stores a comparison that was made elsewhere.
func (m *Memo) Remember(pair Pair, result Comparison) {
	if m == nil {
		return
	}
	if m.known == nil {
		m.known = map[*object.Object]remembered{}
	}
	m.known[pair.Live] = remembered{pair.Manifest.Digest, pair.Autoscaled, result}
}
