package prune

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// This file passes an object's hold on to the stale objects that it needs.

// spread visits what the roots need, and what that needs in turn, each once. The first root to
// reach an object gives it its hold, through inherit.
func spread(verdicts []Verdict, roots []int, needs func(user int) []int, inherit func(user, used Verdict) (Verdict, bool)) []Verdict {
	verdicts = slices.Clone(verdicts)
	reached := sets.New[int]()
	for _, root := range roots {
		for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
			for _, used := range needs(queue[0]) {
				if reached.Has(used) || used == root {
					continue
				}
				if next, changed := inherit(verdicts[queue[0]], verdicts[used]); changed {
					verdicts[used], queue = next, append(queue, used)
					reached.Insert(used)
				}
			}
		}
	}
	return verdicts
}

func where(verdicts []Verdict, matches func(Verdict) bool) []int {
	var places []int
	for i, v := range verdicts {
		if matches(v) {
			places = append(places, i)
		}
	}
	return places
}

// passOn returns a user's hold as that of something which it needs.
func passOn(user Verdict, h Obstacle, used Verdict, ending string) Obstacle {
	h.kind, h.from = "", cmp.Or(h.from, user.Stale)
	h.Reason = fmt.Sprintf("%s needs it, and %s", user.Key, ending)
	if object.IsContainer(used.Kind) {
		h.Reason = fmt.Sprintf("it holds %s, which %s", user.Key, ending)
	}
	return h
}

// spreadKept is rule 5 for what a stale object needs that stays.
func (u usage) spreadKept(verdicts []Verdict) []Verdict {
	roots := where(verdicts, func(v Verdict) bool { return !v.free() })
	// A hold that is certain comes before one that a retry may end.
	slices.SortStableFunc(roots, func(a, b int) int { return order(!verdicts[a].Undecided(), !verdicts[b].Undecided()) })
	return spread(verdicts, roots, func(user int) []int { return u.needs[user] }, func(user, used Verdict) (Verdict, bool) {
		h := Obstacle{Cause: report.CauseInUse, from: user.HeldFor()}
		if user.Undecided() {
			h.Cause = report.CauseReadFailed
		}
		h = passOn(user, h, used, "stays")
		h.Reason = "kept: " + h.Reason
		return used.with(report.RuleUnprotected, h), used.free()
	})
}

// order sorts what is true first.
func order(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// spreadHeld passes on the holds of rules 7 and 8. An old version that waits for its successor also
// keeps the rest of its addon and the Services in front of it, unless those are approved. It does
// not keep the Services that swaps wait for, if it waits for nothing else.
func (u usage) spreadHeld(verdicts []Verdict, workloads workloadIndex, swapped sets.Set[object.Key]) []Verdict {
	byAddon := map[string][]int{}
	for i, v := range verdicts {
		byAddon[v.Object.Addon()] = append(byAddon[v.Object.Addon()], i)
	}
	delete(byAddon, "")
	inFront := map[object.Key][]int{}
	for _, service := range where(verdicts, func(v Verdict) bool { return v.Service != nil }) {
		for _, workload := range workloads.behind(verdicts[service].Object) {
			inFront[workload.Key] = append(inFront[workload.Key], service)
		}
	}

	for _, forSwap := range []bool{false, true} {
		waits := func(v Verdict) bool {
			return v.Candidate && len(v.Obstacles) > 0 && forSwap != slices.ContainsFunc(v.Obstacles, func(h Obstacle) bool { return !h.forSwap })
		}
		roots, addonsDone := where(verdicts, waits), sets.New[string]()
		needs := func(user int) []int {
			v := verdicts[user]
			var companions []int
			if object.IsWorkload(v.Kind) && (len(v.Obstacles) == 0 || v.Obstacles[0].Rule == report.RuleSuccessors) {
				companions = slices.Clone(inFront[v.Key])
				if len(v.Obstacles) > 0 && !addonsDone.Has(v.Object.Addon()) {
					addonsDone.Insert(v.Object.Addon())
					companions = append(companions, byAddon[v.Object.Addon()]...)
				}
			}
			companions = slices.DeleteFunc(companions, func(i int) bool {
				other := verdicts[i]
				return slices.Contains(other.record.Lifted, report.HoldSuccessor) || forSwap && swapped.Has(other.Key)
			})
			return slices.Concat(u.needs[user], u.operators[user], companions)
		}
		verdicts = spread(verdicts, roots, needs, func(user, used Verdict) (Verdict, bool) {
			h := passOn(user, user.Obstacles[0], used, "is held")
			if h.Rule == report.RuleSuccessors {
				h = passOn(user, user.Obstacles[0], used, "waits for its successor")
				h.Cause = report.CauseNeededByPredecessor
			}
			return used.with(h.Rule, h), used.Candidate && len(used.Obstacles) == 0
		})
	}
	return verdicts
}

// spreadWaiting keeps what is needed until its users go, with no break in its own grace. Custom
// resources go first, and keep their operator until they are gone.
func (u usage) spreadWaiting(verdicts []Verdict) []Verdict {
	needs := func(user int) []int { return slices.Concat(u.needs[user], u.operators[user]) }

	inGrace := where(verdicts, func(v Verdict) bool { return !v.First().Until.IsZero() })
	slices.SortStableFunc(inGrace, func(a, b int) int { return verdicts[b].First().Until.Compare(verdicts[a].First().Until) })
	verdicts = spread(verdicts, inGrace, needs, func(user, used Verdict) (Verdict, bool) {
		h := passOn(user, user.First(), used, "is not pruned yet")
		if own := used.First(); own.Rule == report.RuleGrace && own.Until.Before(h.Until) && !own.Until.IsZero() {
			own.Until = h.Until
			used.Obstacles = []Obstacle{own}
			return used, true
		}
		return used.with(report.RuleGrace, h), used.free()
	})

	leaving := where(verdicts, func(v Verdict) bool { return catalog.IsCustom(v.Kind) && (v.Deleting || v.free()) })
	verdicts = spread(verdicts, leaving, needs, func(user, used Verdict) (Verdict, bool) {
		h := Obstacle{Cause: report.CauseInUse, Ends: true, from: user.Stale}
		if !catalog.IsCustom(user.Kind) {
			h.from = user.Obstacles[len(user.Obstacles)-1].from
		}
		h.Reason = fmt.Sprintf("kept until %s is gone: its finalizers may need it", h.from.Key)
		return used.with(report.RuleUnprotected, h), used.Candidate
	})

	for user, v := range verdicts {
		for _, used := range u.needs[user] {
			if v.free() && DeletionStage(v.Kind) < DeletionStage(verdicts[used].Kind) {
				verdicts[used].users = append(verdicts[used].users, v.Key)
			}
		}
	}
	return verdicts
}

// DeletionStage orders deletions: custom resources, and then the reverse of the apply order.
func DeletionStage(kind object.Kind) int {
	if catalog.IsCustom(kind) {
		return 0
	}
	return 1 + int(object.Interceptors-object.StageOf(kind))
}
