package prune

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// nodesCovered is the part of rule 7 that keeps a DaemonSet on the nodes that its heirs do not want.
func nodesCovered(in *input, _ []Verdict) check {
	return func(v Verdict) Hold {
		if v.Kind != object.DaemonSet || v.Health.Wanted == 0 {
			return Hold{}
		}
		var heirs []*object.Object
		for _, it := range distinct(v.Heirs, v.mergedInto) {
			if it.Kind != object.DaemonSet {
				continue
			}
			if !it.Current || it.Live == nil || !it.Live.Health.Observed {
				// It is too early to tell, and the other part of the rule holds the object.
				return Hold{}
			}
			heirs = append(heirs, it.Live)
		}
		if len(heirs) == 0 {
			return Hold{}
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

func coverageByCount(s *Stale, heirs []*object.Object) Hold {
	wanted := 0
	for _, heir := range heirs {
		wanted += heir.Health.Wanted
	}
	if wanted >= s.Health.Wanted {
		return Hold{}
	}
	return liftable(report.HoldCoverage, report.CauseCoverage, fmt.Sprintf("it runs on %d nodes, and %s on only %d", s.Health.Wanted, heirs[0].Key, wanted))
}

// coverageByNode leaves it to the heirs' health whether their pods work.
func coverageByNode(index health.PodIndex, s *Stale, heirs []*object.Object) Hold {
	uncovered := sets.New[string]()
	for _, pod := range index.Pods(s.Object) {
		// A parked pod stands where one served until the handover.
		if !pod.Deleting && (pod.Health.Ready > 0 || pod.Placement.Parked) {
			uncovered.Insert(pod.Placement.Node)
		}
	}
	// An heir's pod may be missing for a moment, on a node that it does want.
	pending := 0
	for _, heir := range heirs {
		nodes := sets.New[string]()
		for _, pod := range index.AllPods(heir) {
			nodes.Insert(pod.Placement.Node)
		}
		uncovered, pending = uncovered.Difference(nodes), pending+max(0, heir.Health.Wanted-len(nodes))
	}
	if len(uncovered) <= pending {
		return Hold{}
	}
	return liftable(report.HoldCoverage, report.CauseCoverage,
		fmt.Sprintf("it serves nodes on which %s does not run: %s", heirs[0].Key, text.ListSome(sets.List(uncovered))))
}
