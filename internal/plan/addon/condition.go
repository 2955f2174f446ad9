package addon

import (
	"cmp"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// Condition is the one answer to "does this addon work?". Order, trials and rollbacks all go by it.
type Condition struct {
	// Fault says what does not work, or is "". Faulty lists those objects.
	Fault  string
	Faulty []object.Key
	// Unknown is true when some of it cannot be judged now.
	Unknown  bool
	Progress ledger.Progress
}

// Works is true when all of the addon is applied and healthy, and has had its hooks.
func (c Condition) Works() bool { return c.Fault == "" && !c.Unknown }

func (s *assessor) conditionOf(o *Observed) (c Condition) {
	for _, it := range o.Items {
		switch why, waits := s.whyNotApplied(it); {
		case it.Skipped != "":
		case waits:
			c.Unknown = true
		case why != "":
			c.add(it.Key, it.Live, false, object.Health{Message: why})
		default:
			c.add(it.Key, it.Live, true, s.Healths.Of(it))
		}
	}
	if !o.complete {
		// What came from a file that cannot be read is judged as it is.
		c.Unknown = true
		for _, old := range s.stale.own[o.Name] {
			if rollback.MayBelong(old.Object) && !o.leftovers.Has(ledger.ShortUID(old.Object)) && s.w.UnreadKinds[old.Kind] == nil {
				c.add(old.Key, old.Object, true, old.Health)
			}
		}
	} else if run := o.run; run != nil {
		const mostHooks = 1000
		phases := []ledger.HookPhase{ledger.PreHooks, ledger.Applying, ledger.PostHooks, ledger.HooksDone}
		c.Progress.Hooks = slices.Index(phases, run.Record.Phase)*mostHooks + run.Record.Done
		if run.Reason != "" && (run.Before() || c.Fault == "") {
			c.Fault = run.Reason
		}
		c.Unknown = c.Unknown || !run.Over()
	}
	return c
}

// whyNotApplied returns "" for a manifest that is in force. waits is true if that cannot be held against it.
func (s *assessor) whyNotApplied(it *model.Item) (why string, waits bool) {
	switch {
	case s.w.Unread[it.Key] != nil:
		return "", true
	case it.Blocked != nil:
		return it.Blocked.Message, false
	case it.Change == nil && it.Current:
		return "", false
	case it.Change == nil:
		return "not applied yet", false
	}
	failure := s.Failures.LastFailure(it.Change)
	switch {
	case len(s.blockersOf(it.Entry)) > 0 && (failure == nil || failure.OnlyBlocked):
		// It waits for a prune, which may take a longer grace.
		return "", true
	case failure != nil:
		return failure.Message, false
	case !it.Current:
		return "not applied yet", false
	}
	return "", false
}

func (c *Condition) add(key object.Key, live *object.Object, applied bool, h object.Health) {
	if applied && (live == nil || live.Health.Observed) {
		c.Progress.Applied++
		c.Progress.Pods += updatedPods(live)
	}
	if h.Healthy {
		c.Progress.Healthy++
		return
	}
	if c.Fault == "" {
		c.Fault = key.String() + ": " + cmp.Or(h.Message, "not healthy")
	}
	c.Faulty = append(c.Faulty, key)
}

// updatedPods rises with each Ready pod of a workload's present template. It may be negative.
func updatedPods(o *object.Object) int {
	switch {
	case o == nil:
		return 0
	case o.Kind == object.DaemonSet && !diff.InHandover(o):
		// A node that joins has an updated pod, which is no progress unless it is Ready.
		return o.Health.Updated - (o.Health.Wanted - o.Health.Ready)
	case o.Kind == object.Deployment || o.Kind == object.StatefulSet:
		return min(o.Health.Updated, o.Health.Ready)
	}
	return o.Health.Ready
}
