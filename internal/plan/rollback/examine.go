package rollback

import (
	"cmp"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// finding is how a version on trial is doing.
type finding struct {
	// fault says what does not work, or is "". faulty lists those objects.
	fault  string
	faulty []object.Key
	// unknown is true when some of it cannot be judged now.
	unknown  bool
	progress ledger.Progress
}

func (d *decider) examine(a model.AddonItems, h ledger.History) (f finding) {
	for _, it := range a.Items {
		switch s := d.Statuses.Of(it); {
		case s.Skipped != "":
		case d.w.Unread[s.Key] != nil:
			f.unknown = true
		case len(s.Blockers) > 0:
			// It waits for a prune, which may take a longer grace.
			f.unknown = true
		case s.Failure != nil:
			f.add(s.Key, s.Live, false, object.Health{Message: s.Failure.Message})
		case !s.Current:
			f.add(s.Key, s.Live, false, object.Health{Message: "not applied yet"})
		default:
			f.add(s.Key, s.Live, true, s.Health)
		}
	}
	if !a.Whole() && a.Restored == nil {
		// What came from a file that cannot be read is judged as it is.
		f.unknown = true
		for _, v := range d.staleObjects().of[a.Name] {
			if mayBelong(v.Object) && !slices.Contains(h.Leftovers, ledger.ShortUID(v.Object)) && d.w.UnreadKinds[v.Kind] == nil {
				f.add(v.Key, v.Object, true, v.Health)
			}
		}
	} else if run := d.Runs[a.Name]; run != nil {
		const mostHooks = 1000
		phases := []ledger.HookPhase{ledger.PreHooks, ledger.Applying, ledger.PostHooks, ledger.HooksDone}
		f.progress.Hooks = slices.Index(phases, run.Record.Phase)*mostHooks + run.Record.Done
		if run.Reason != "" && (run.Before() || f.fault == "") {
			f.fault = run.Reason
		}
		f.unknown = f.unknown || !run.Over()
	}
	return f
}

func (f *finding) add(key object.Key, live *object.Object, applied bool, h object.Health) {
	if applied && (live == nil || live.Health.Observed) {
		f.progress.Applied++
		f.progress.Pods += updatedPods(live)
	}
	if h.Healthy {
		f.progress.Healthy++
		return
	}
	f.fault, f.faulty = cmp.Or(f.fault, key.String()+": "+cmp.Or(h.Message, "not healthy")), append(f.faulty, key)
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
