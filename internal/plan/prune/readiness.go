package prune

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// successorsWork is rule 7. The new version is the whole addon of each successor.
func successorsWork(in *input, earlier []Verdict) check {
	swaps := swapping(in, earlier)
	addons := addonHolds(in, swaps)
	blockers := swapped(in, earlier)
	onePerAddon := pickOnePerAddon()
	// Successors that are alike in these are alike to firstUnready, unless they are heirs.
	onePerState := pickOneEach(func(it *model.Item) [3]bool {
		why, _ := whyNotWorking(in.World, in.statuses.Of(it))
		return [3]bool{why != "" && !swaps.Has(it), isWorkload(it), in.statuses.Of(it).Health.Ready > 0}
	})
	return func(v Verdict) Obstacle {
		h := firstUnready(in, v.Stale, distinct(v.Successors.narrowed(onePerState), v.Heirs), swaps)
		for _, it := range v.Successors.narrowed(onePerAddon) {
			if other := addons(it.From.Addon); other.Keeps() && (!h.Keeps() || h.forSwap && !other.forSwap) {
				h = other
			}
		}
		if in.unfinished[v.Addon] != "" && !h.Keeps() {
			h = addons(v.Addon)
		}
		if h.forSwap && blockers.Has(v.Key) {
			return Obstacle{}
		}
		if reason := in.usage.lastBehind[v.Key]; reason != "" && (!h.Keeps() || h.forSwap) {
			return unready(reason, false)
		}
		return h
	}
}

func unready(reason string, starting bool) Obstacle {
	h := liftable(report.HoldSuccessor, report.CauseSuccessorNotReady, reason)
	h.starting = starting
	return h
}

// firstUnready looks at the successors themselves. An idle replacement holds a workload that serves. An
// idle neighbour does so only if no successor serves.
func firstUnready(in *input, s *Stale, successors []*model.Item, swaps sets.Set[*model.Item]) Obstacle {
	anyServes := slices.ContainsFunc(successors, func(it *model.Item) bool {
		return in.statuses.Of(it).Health.Ready > 0 || !isWorkload(it) && mayRun(it) && slices.Contains(s.Heirs, it)
	})
	for _, it := range successors {
		next := in.statuses.Of(it)
		if why, starting := whyNotWorking(in.World, next); why != "" && !swaps.Has(it) {
			if next.Current && next.Failure == nil {
				why += blockedByOld(s, it)
			}
			return unready(fmt.Sprintf("its successor %s %s", it.Key, why), starting)
		}
		if !isWorkload(it) || next.Health.Ready > 0 {
			continue
		}
		mustServe := !runsToCompletion(it.Kind) && s.MayBeReplacedBy(it)
		// A custom resource has no count of Ready pods.
		if s.Health.Ready > 0 && (!anyServes || mustServe) || mustServe && catalog.IsCustom(s.Kind) && s.Health.Healthy {
			return unready(fmt.Sprintf("its successor %s has no Ready pod", it.Key), false)
		}
	}
	return Obstacle{}
}

// addonHolds returns a function that says what keeps an addon from being applied and healthy.
func addonHolds(in *input, swaps sets.Set[*model.Item]) func(addon string) Obstacle {
	itemsOf := make(map[string][]*model.Item, len(in.items.Addons))
	for _, addon := range in.items.Addons {
		itemsOf[addon.Name] = addon.Items
	}
	known := map[string]Obstacle{}
	return func(addon string) Obstacle {
		h, found := known[addon]
		if found {
			return h
		}
		for _, it := range itemsOf[addon] {
			why, starting := whyNotWorking(in.World, in.statuses.Of(it))
			if why == "" || it.Skipped != "" && it.Live != nil {
				continue
			}
			if swaps.Has(it) {
				why, starting = "waits for the address of the Service that it replaces", true
			}
			h = unready(fmt.Sprintf("the new version of %s is not complete: %s %s", addon, it.Key, why), starting)
			h.forSwap = swaps.Has(it)
			if !h.forSwap {
				break
			}
		}
		if why := in.unfinished[addon]; why != "" && !h.Keeps() {
			h = unready(fmt.Sprintf("the new version of %s is not complete: %s", addon, why), true)
		}
		known[addon] = h
		return h
	}
}

// whyNotWorking returns "" for a manifest that is applied and healthy.
func whyNotWorking(w *model.World, next *model.Status) (why string, starting bool) {
	switch {
	case w.Released(next.From.Addon):
		return "was released", false
	case next.Skipped != "":
		return "is " + next.Skipped, false
	case next.Failure != nil:
		return "failed: " + next.Failure.Message, false
	case next.Waiting && !next.Current:
		return "waits for another addon", true
	case !next.Current:
		return "is not at its manifest's version yet", true
	case !next.Health.Healthy && !failsOnlyWhereUnserved(w, next):
		return "is not healthy: " + next.Health.Message, !next.Health.Stalled && !next.Health.Failed
	}
	return "", false
}

// runsToCompletion is true for a workload that has no Ready pod when all is well.
func runsToCompletion(kind object.Kind) bool { return kind == object.Job || kind == object.CronJob }

// blockedByOld warns when the two versions may be unable to run side by side.
func blockedByOld(s *Stale, next *model.Item) string {
	if s.Workload == nil || next.Workload == nil || s.Health.Ready == 0 {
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
