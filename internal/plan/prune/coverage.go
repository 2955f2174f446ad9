package prune

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// nodesCovered is the part of rule 7 that keeps a DaemonSet on the nodes that its heirs do not want.
func nodesCovered(in *input, _ []Verdict) check {
	return func(v Verdict) Obstacle {
		if v.Kind != object.DaemonSet || v.Health.Wanted == 0 {
			return Obstacle{}
		}
		var heirs []*object.Object
		for _, it := range distinct(v.Heirs, v.mergedInto) {
			if it.Kind != object.DaemonSet {
				continue
			}
			if !it.Current || it.Live == nil || !it.Live.Health.Observed {
				// It is too early to tell, and the other part of the rule holds the object.
				return Obstacle{}
			}
			heirs = append(heirs, it.Live)
		}
		if len(heirs) == 0 {
			return Obstacle{}
		}
		var failure error
		for _, daemonSet := range append(heirs, v.Object) {
			answer := in.reader.Ask(model.PodsOf(daemonSet))
			if answer.Forbidden {
				return coverageByCount(v.Stale, heirs)
			}
			failure = cmp.Or(failure, answer.Err)
		}
		if failure != nil {
			return liftable(report.HoldCoverage, report.CauseReadFailed, fmt.Sprintf("its nodes are not known: %v", failure))
		}
		return coverageByNode(in.Facts.Pods, v.Stale, heirs)
	}
}

func coverageByCount(s *Stale, heirs []*object.Object) Obstacle {
	wanted := 0
	for _, heir := range heirs {
		wanted += heir.Health.Wanted
	}
	if wanted >= s.Health.Wanted {
		return Obstacle{}
	}
	return liftable(report.HoldCoverage, report.CauseCoverage, fmt.Sprintf("it runs on %d nodes, and %s on only %d", s.Health.Wanted, heirs[0].Key, wanted))
}

// coverageByNode leaves it to the heirs' health whether their pods work.
func coverageByNode(index health.PodIndex, s *Stale, heirs []*object.Object) Obstacle {
	// An heir's pod may be missing for a moment, on a node that it does want.
	pending, cursors := 0, make([]health.Cursor, len(heirs))
	for i, heir := range heirs {
		pending, cursors[i] = pending+index.NodesWithoutPod(heir), index.AllPods(heir)
	}
	var uncovered []string
	last := ""
	for _, pod := range index.Pods(s.Object) {
		// A parked pod stands where one served until the handover.
		if pod.Deleting || pod.Health.Ready == 0 && !pod.Placement.Parked || pod.Placement.Node == last {
			continue
		}
		last = pod.Placement.Node
		if !health.AnyOn(cursors, last) {
			uncovered = append(uncovered, last)
		}
	}
	if len(uncovered) <= pending {
		return Obstacle{}
	}
	return liftable(report.HoldCoverage, report.CauseCoverage,
		fmt.Sprintf("it serves nodes on which %s does not run: %s", heirs[0].Key, text.ListSome(uncovered)))
}

// failsOnlyWhereUnserved is true for a DaemonSet that has taken every node over, and works on all
// that the old version worked on.
func failsOnlyWhereUnserved(w *model.World, next *model.Status) bool {
	if next.Kind != object.DaemonSet || next.Live == nil || next.Live.Deleting || next.Health.Ready == 0 || diff.InHandover(next.Live) {
		return false
	}
	unserved := w.Ledger.NodeRollouts[next.ID()].Unserved
	if len(unserved) == 0 || !next.Health.RolledOut || !w.Facts.Known(model.PodsOf(next.Live)) || !w.Facts.Pods.HasEveryPod(next.Live) {
		return false
	}
	return !slices.ContainsFunc(w.Facts.Pods.Pods(next.Live), func(pod *object.Object) bool {
		return !pod.Health.Healthy && !slices.Contains(unserved, pod.Placement.Node)
	})
}
