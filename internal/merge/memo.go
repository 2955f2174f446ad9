package merge

import (
	"runtime"
	"sync"

	"github.com/addonmanager/addon-manager/internal/object"
)

// Memo remembers comparisons from one plan to the next. Objects are never changed in place,
// so it cannot change a result. A nil Memo remembers nothing.
type Memo struct {
	known map[object.Key]remembered
}

// Pair is a manifest and its live object.
type Pair struct {
	Intent
	Live *object.Object
}

type remembered struct {
	digest     string
	autoscaled bool
	live       *object.Object
	result     Comparison
}

// Compare compares each pair, on every core for those that it does not know.
func (m *Memo) Compare(pairs []Pair) []Comparison {
	results := make([]Comparison, len(pairs))
	var unknown []int
	for i, pair := range pairs {
		if r := m.recall(pair.Live.Key); r.live == pair.Live && r.digest == pair.Manifest.Digest && r.autoscaled == pair.Autoscaled {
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
	return results
}

func (m *Memo) recall(key object.Key) remembered {
	if m == nil {
		return remembered{}
	}
	return m.known[key]
}

// Remember stores a comparison that was made elsewhere.
func (m *Memo) Remember(pair Pair, result Comparison) {
	if m == nil {
		return
	}
	if m.known == nil {
		m.known = map[object.Key]remembered{}
	}
	m.known[pair.Live.Key] = remembered{pair.Manifest.Digest, pair.Autoscaled, pair.Live, result}
}
