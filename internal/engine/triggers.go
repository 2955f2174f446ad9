package engine

import (
	"slices"
	"strings"
	"sync"

	"github.com/addonmanager/addon-manager/internal/object"
)

// triggers collects the reasons for the next pass, so that a burst of them is one wake-up.
// It is safe for concurrent use.
type triggers struct {
	// pending is filled while there are any.
	pending chan struct{}

	mu      sync.Mutex
	reasons []string
}

func newTriggers() *triggers { return &triggers{pending: make(chan struct{}, 1)} }

func (t *triggers) add(reason string) {
	const kept = 5
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.reasons) < kept && !slices.Contains(t.reasons, reason) {
		t.reasons = append(t.reasons, reason)
	}
	select {
	case t.pending <- struct{}{}:
	default:
	}
}

// take returns the first few reasons, and forgets them all.
func (t *triggers) take() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.pending:
	default:
	}
	reasons := strings.Join(t.reasons, ", ")
	t.reasons = nil
	return reasons
}

func describeChange(key object.Key) string {
	if key.Name == "" {
		return key.Kind.Kind + " was listed again"
	}
	return key.String() + " changed"
}
