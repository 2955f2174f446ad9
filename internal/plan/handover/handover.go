// Package handover replaces a DaemonSet's pods node by node: to move a host port to its successor,
// or to roll an OnDelete DaemonSet.
//
// A handover has these steps:
//
//  1. The successor is created parked, so its pods wait and evict nobody.
//  2. Once it has a pod for every node, it gets its real template, but stays OnDelete.
//  3. The port's holder is parked, so a pod that it loses is not replaced by one that takes the port.
//  4. On one node the holder's pod is deleted, then the successor's parked one. The next node
//     waits until the successor's new pod is Ready, and the second until it has stayed so for a while.
//  5. The successor gets its update strategy back. The holder goes by the prune rules.
//
// Each step follows from the DaemonSets and their pods alone. So a crash needs no recovery,
// and putting the old manifest back is simply a handover the other way.
package handover

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
)

// Result is the next step of every handover.
type Result struct {
	Actions []*model.Action
	Needs   []model.Need
	// Progress says for each successor how far its handover has come.
	Progress map[object.Key]string
	// RequeueAt is when time alone lets a handover go on, or zero.
	RequeueAt time.Time

	// parked holds the DaemonSets that must be created parked, each with the reason.
	parked map[object.Key]string
}

// Park returns the actions, with the creation of each successor changed to start a handover.
func (r Result) Park(actions []*model.Action) []*model.Action {
	actions = slices.Clone(actions)
	for i, action := range actions {
		if reason, found := r.parked[action.Key]; found {
			parked := *action
			parked.Phase, parked.Reason = diff.Parked, reason
			actions[i] = &parked
		}
	}
	return actions
}

// SharedPort returns the host port that a manifest would take over from an old object, if that is pruned.
func SharedPort(old *object.Object, next *manifest.Entry) (object.HostPort, bool) {
	port, shared := next.Workload.SharedHostPort(old.Workload)
	return port, shared && old.Kind == object.DaemonSet && next.Kind == object.DaemonSet && next.Mode == object.Reconcile && next.Skipped == ""
}

// portHolder is a DaemonSet of the set that has a host port.
type portHolder struct {
	*object.Object
	// yields is true when it is stale and passes prune rules 1 to 5.
	yields bool
	// mayYield is true when it yields, or will once the rules can judge it.
	mayYield bool
}

// successor is a DaemonSet whose pods may be waiting for ports that others hold.
type successor struct {
	*object.Object
	addon   string
	holders []*portHolder
	// upToDate is false while its manifest has yet to be applied.
	upToDate bool
	// takes is false when it may only use the ports that are free.
	takes bool
}

// Decide returns the next step of every handover.
func Decide(w *model.World, statuses model.Statuses, verdicts []prune.Verdict) Result {
	if !w.Prune || w.UnreadKinds[object.DaemonSet] != nil {
		return Result{}
	}
	holders := findHolders(w, statuses, verdicts)
	result := Result{Progress: map[object.Key]string{}, parked: findNewSuccessors(statuses, holders)}
	var surveys []survey
	for _, s := range findSuccessors(w, statuses, verdicts, holders) {
		needs := []model.Need{model.PodsOf(s.Object)}
		for _, holder := range s.holders {
			needs = append(needs, model.PodsOf(holder.Object))
		}
		result.Needs = append(result.Needs, needs...)
		if w.Facts.Known(needs...) {
			surveys = append(surveys, surveyNodes(w, s))
		}
	}
	// busy holds the DaemonSets of which a node is changing hands.
	busy := sets.New[*portHolder]()
	for _, s := range surveys {
		result.RequeueAt = model.Earliest(result.RequeueAt, s.provenAt)
		if s.takes && s.settling {
			busy.Insert(s.holders...)
		}
	}
	for _, s := range surveys {
		if !s.Health.Observed || !s.upToDate {
			continue
		}
		if len(s.conflicts) > 0 {
			result.Progress[s.Key] = fmt.Sprintf("handover from %s, which still holds %d of its nodes", s.conflicts[0].holder.Key, len(s.conflicts))
		}
		actions, takenFrom := s.step(w.Facts.Pods, busy)
		result.Actions = append(result.Actions, actions...)
		busy.Insert(takenFrom)
	}
	return result
}

func findHolders(w *model.World, statuses model.Statuses, verdicts []prune.Verdict) []*portHolder {
	hasPort := func(o *object.Object) bool {
		return o != nil && o.Kind == object.DaemonSet && len(o.Workload.HostPorts) > 0
	}
	var holders []*portHolder
	for _, v := range verdicts {
		if hasPort(v.Object) {
			undecided := v.Undecided() && prune.Prunable(w, v.Stale)
			holders = append(holders, &portHolder{Object: v.Object, yields: v.Candidate, mayYield: v.Candidate || undecided})
		}
	}
	for i := range statuses {
		if live := statuses[i].Live; hasPort(live) {
			holders = append(holders, &portHolder{Object: live})
		}
	}
	return holders
}

// holdersFor returns the other DaemonSets that have one of this one's ports.
func holdersFor(o *object.Object, all []*portHolder) []*portHolder {
	return slices.DeleteFunc(slices.Clone(all), func(holder *portHolder) bool {
		_, shared := o.Workload.SharedHostPort(holder.Workload)
		return !shared || holder.Key == o.Key
	})
}

func findNewSuccessors(statuses model.Statuses, holders []*portHolder) map[object.Key]string {
	reasons := map[object.Key]string{}
	for i := range statuses {
		s := &statuses[i]
		if s.Write == nil || s.Write.Operation != model.Create {
			continue
		}
		for _, holder := range holders {
			if port, shared := SharedPort(holder.Object, s.Entry); shared && holder.mayYield && holder.Health.Wanted > 0 {
				reasons[s.Key] = fmt.Sprintf("it takes host port %s over from %s, node by node", port, holder.Key)
				break
			}
		}
	}
	return reasons
}

func findSuccessors(w *model.World, statuses model.Statuses, verdicts []prune.Verdict, all []*portHolder) []successor {
	var successors []successor
	wanted := sets.New[object.Key]()
	for i := range statuses {
		s := &statuses[i]
		if s.Kind != object.DaemonSet || w.Released(s.From.Addon) {
			continue
		}
		holders := holdersFor(s.Object, all)
		for _, holder := range holders {
			wanted.Insert(holder.Key)
		}
		if s.Managed && !w.Paused(s.From.Addon) && (diff.InHandover(s.Live) || slices.ContainsFunc(holders, func(h *portHolder) bool { return h.yields })) {
			successors = append(successors, successor{Object: s.Live, addon: s.From.Addon, holders: holders, upToDate: s.Current && s.Write == nil, takes: true})
		}
	}
	// A parked holder that nothing takes from any more, or that is now to be kept, is restored.
	for _, v := range verdicts {
		rule := v.First().Rule
		frozen := w.Paused(v.Addon) || v.Paused() || v.Undecided() || v.Deleting
		if diff.InHandover(v.Object) && !frozen && rule != 0 && (!v.Candidate || !wanted.Has(v.Key)) {
			successors = append(successors, successor{Object: v.Object, addon: v.Addon, holders: holdersFor(v.Object, all), upToDate: true})
		}
	}
	return successors
}
