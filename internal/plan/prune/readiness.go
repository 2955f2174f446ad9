package prune

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// successorsHealthy is rule 7.
func successorsHealthy(in *input, _ []Verdict) check {
	return func(v Verdict) Hold {
		anyServes := slices.ContainsFunc(v.Successors, func(it *model.Item) bool { return in.statuses.Of(it).Health.Ready > 0 })
		for _, it := range v.Successors {
			if why := whyNotReady(in.World, v.Stale, in.statuses.Of(it), anyServes); why != "" {
				return hold(report.CauseSuccessorNotReady, fmt.Sprintf("its successor %s %s", it.Key, why))
			}
		}
		return Hold{}
	}
}

func whyNotReady(w *model.World, s *Stale, next *model.Status, anyServes bool) string {
	switch {
	case w.Released(next.From.Addon):
		return "was released"
	case next.Skipped != "":
		return "is " + next.Skipped
	case next.Failure != nil:
		return "failed: " + next.Failure.Message
	case next.Waiting && !next.Current:
		return "waits for another addon"
	case !next.Current:
		return "is not at its manifest's version yet"
	case !next.Health.Healthy:
		return "is not healthy: " + next.Health.Message + blockedByOld(s, next.Item)
	case s.Health.Ready > 0 && next.Health.Ready == 0 && (!runsToCompletion(next.Kind) || !anyServes):
		return "has no Ready pod"
	}
	return ""
}

// runsToCompletion is true for a workload that has no Ready pod when all is well.
func runsToCompletion(kind object.Kind) bool { return kind == object.Job || kind == object.CronJob }

// blockedByOld warns when the two versions may be unable to run side by side.
func blockedByOld(s *Stale, next *model.Item) string {
	if s.Workload == nil || s.Health.Ready == 0 {
		return ""
	}
	var cause string
	old, successor := s.Workload, next.Workload
	port, shared := old.SharedHostPort(successor)
	switch {
	case shared && s.Kind == object.DaemonSet && next.Kind == object.DaemonSet:
		return ""
	case shared:
		cause = "host port " + port.String()
	case old.HostNetwork && successor.HostNetwork:
		cause = "an undeclared host port"
	case slices.ContainsFunc(old.Uses, func(used object.Key) bool {
		return used.Kind == object.PersistentVolumeClaim && slices.Contains(successor.Uses, used)
	}):
		cause = "a shared volume claim"
	case old.AntiAffinity || successor.AntiAffinity:
		cause = "anti-affinity"
	default:
		return ""
	}
	return fmt.Sprintf("; the old version may be what blocks it (%s), so both are kept", cause)
}

// notNeededByPredecessor is the part of rule 7 by which a held workload keeps what it needs.
func notNeededByPredecessor(_ *input, earlier []Verdict) check {
	neededBy := map[object.Key]object.Key{}
	var held []Verdict
	for _, v := range earlier {
		if v.HeldBy(report.RuleSuccessors) && object.IsWorkload(v.Kind) {
			held = append(held, v)
		}
	}
	for i := 0; i < len(held); i++ {
		for _, v := range companions(held[i], earlier) {
			if _, found := neededBy[v.Key]; found || !v.timed() || v.HeldBy(report.RuleSuccessors) {
				continue
			}
			neededBy[v.Key] = held[i].Key
			if object.IsWorkload(v.Kind) {
				held = append(held, v)
			}
		}
	}
	return func(v Verdict) Hold {
		if workload, found := neededBy[v.Key]; found {
			return hold(report.CauseNeededByPredecessor, fmt.Sprintf("%s needs it, and waits for its successor", workload))
		}
		return Hold{}
	}
}

// companions returns the stale objects that a workload needs to go on working.
func companions(workload Verdict, all []Verdict) []Verdict {
	account := workload.Workload.ServiceAccount
	needed := sets.New(workload.Workload.Uses...).Insert(account)
	for _, v := range all {
		if slices.Contains(v.Subjects, account) {
			needed.Insert(v.Key, v.Target)
		}
	}
	var found []Verdict
	for _, v := range all {
		if needed.Has(v.Key) || workload.Set() != "" && v.Set() != "" && v.Addon == workload.Addon {
			found = append(found, v)
		}
	}
	return found
}
