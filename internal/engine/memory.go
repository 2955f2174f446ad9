package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/addonmanager/addon-manager/internal/cluster/execute"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	firstRetry = 500 * time.Millisecond
	// lastRetry, with its jitter, stays under a minute.
	lastRetry = 40 * time.Second

	fightRepairs  = 5
	fightWindow   = time.Minute
	longestTruce  = 10 * time.Minute
	memoryTimeout = 2 * longestTruce
)

// memory is what the writes of this process have shown.
type memory struct {
	setbacks map[object.Key]plan.Setback
	replies  map[object.Key]plan.Reply
	history  map[object.Key]*history
}

// history is about one version of one manifest.
type history struct {
	digest string
	last   time.Time
	// written is true once it was applied, after which each write is a repair.
	written  bool
	repairs  []time.Time
	retryIn  time.Duration
	truceFor time.Duration
}

func newMemory() memory {
	return memory{map[object.Key]plan.Setback{}, map[object.Key]plan.Reply{}, map[object.Key]*history{}}
}

func (m memory) of(action *plan.Action, now time.Time) (*history, plan.Setback) {
	var about plan.Setback
	if action.Entry != nil {
		about.Digest = action.Entry.Digest
	}
	if action.Live != nil {
		about.UID = action.Live.UID
	}
	h := m.history[action.Key]
	if h == nil || h.digest != about.Digest {
		h = &history{digest: about.Digest}
		m.history[action.Key] = h
	}
	h.last = now
	return h, about
}

func (m memory) record(result execute.Result, now time.Time) {
	h, setback := m.of(result.Action, now)
	if result.Err != nil {
		h.retryIn = min(max(2*h.retryIn, firstRetry), lastRetry)
		setback.Message, setback.Passing = text.Shorten(kube.UnwrapURLError(result.Err).Error(), 2000), execute.Passing(result.Err)
		setback.RetryAt = now.Add(wait.Jitter(h.retryIn, 0.25))
		if result.Operation == plan.Apply {
			setback.Immutable = execute.ImmutableFields(result.Err)
		}
		m.setbacks[result.Key] = setback
		return
	}
	delete(m.setbacks, result.Key)
	if h.retryIn = 0; result.Applied == nil {
		return
	}
	if delete(m.replies, result.Key); result.Comparison.Fingerprint != "" {
		m.replies[result.Key] = plan.Reply{Fingerprint: result.Comparison.Fingerprint, At: now}
	}
	if result.Operation != plan.Probe && (h.written || result.Verb == report.Repair) {
		h.repairs = append(h.repairs, now)
	}
	h.written = true
}

// isFight reports whether someone keeps undoing this write. If so, it is put off for a while.
func (m memory) isFight(action *plan.Action, now time.Time) bool {
	if action.Operation != plan.Create && action.Operation != plan.Apply {
		return false
	}
	h, setback := m.of(action, now)
	h.repairs = slices.DeleteFunc(h.repairs, func(at time.Time) bool { return now.Sub(at) > fightWindow })
	if len(h.repairs) < fightRepairs {
		return false
	}
	h.truceFor = min(max(2*h.truceFor, fightWindow), longestTruce)
	setback.RetryAt, setback.Message = now.Add(h.truceFor), "in a fight: "
	switch {
	case action.Live == nil:
		setback.Message += "something keeps deleting it; backing off"
	case len(action.Drift) == 0:
		setback.Message += fmt.Sprintf("%s keeps applying another manifest; backing off", diff.ManagerOf(action.Live, object.LastAppliedAnnotation))
	default:
		setback.Message += fmt.Sprintf("%s keeps changing %s; backing off. To leave the field to it, name it in the annotation %s",
			diff.ManagerOf(action.Live, action.Drift[0]), action.Drift[0], object.IgnoreAnnotation)
	}
	m.setbacks[action.Key] = setback
	return true
}

// retryAllNow is for a changed directory or a new Namespace, which may be what a failed object was missing.
func (m memory) retryAllNow() {
	for key, setback := range m.setbacks {
		if h := m.history[key]; h != nil && h.retryIn > 0 {
			setback.RetryAt = time.Time{}
			m.setbacks[key] = setback
		}
	}
}

func (m memory) expire(now time.Time) {
	maps.DeleteFunc(m.history, func(key object.Key, h *history) bool {
		old := now.Sub(h.last) > memoryTimeout
		if old {
			delete(m.setbacks, key)
			delete(m.replies, key)
		}
		return old
	})
}
