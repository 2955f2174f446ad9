// Package handover replaces a DaemonSet's pods node by node: to move a host port to its successor,
// or to roll an OnDelete DaemonSet.
//
// A parked DaemonSet keeps its pods, but each new one waits. An open one has its real template. So a
// node is given to one version by deleting the others' pods there while they are parked, and then
// its own parked pod while it is open. A handover has these steps:
//
//  1. The successor is created parked, so its pods evict nobody.
//  2. One node that the holder serves is given to it: the canary. Until that pod has stayed Ready,
//     the successor is parked and the holder open, so every other node gets the holder.
//  3. The successor is opened and the holder parked. The other nodes follow in batches.
//  4. The successor gets its update strategy back. The holder goes by the prune rules.
//
// Each step follows from the DaemonSets and their pods; the ledger only excuses nodes that were not
// served. So a crash needs no recovery, and putting the old manifest back is a handover the other way.
package handover

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Result is the next step of every handover, or of every roll.
type Result struct {
	Actions []*model.Action
	Needs   []model.Need
	// Progress says how far each DaemonSet that is not done has come.
	Progress map[object.Key]string
	// RequeueAt is when time alone lets one go on, or zero.
	RequeueAt time.Time

	records map[string]ledger.NodeRollout
	// parked holds the DaemonSets that must be parked for their write, each with the reason.
	parked map[object.Key]string
}

func newResult() Result {
	return Result{Progress: map[object.Key]string{}, records: map[string]ledger.NodeRollout{}}
}

// Park returns the actions, with each successor parked as it is created, or before it is updated.
// The updates that wait for that are returned apart.
func (r Result) Park(actions []*model.Action) (now, later []*model.Action) {
	now = slices.Clone(actions)
	for i, action := range now {
		reason, found := r.parked[action.Key]
		if !found {
			continue
		}
		parked := *action
		if action.Operation != model.Create {
			parked, later = *model.NewAction(model.SetPhase, report.Handover, action.Live, action.Addon, ""), append(later, action)
		}
		parked.Phase, parked.Reason = diff.Parked, reason
		now[i] = &parked
	}
	return now, later
}

// Decide returns the next step of every handover.
func Decide(w *model.World, statuses model.Statuses, verdicts []prune.Verdict) Result {
	result := newResult()
	if w.UnreadKinds[object.DaemonSet] != nil {
		return result
	}
	holders := findHolders(w, statuses, verdicts)
	result.parked = findNewSuccessors(w, statuses, holders)

	var surveys []*survey
	// busy holds the DaemonSets of which a node is changing hands.
	busy := sets.New[object.Key]()
	for _, next := range findSuccessors(w, statuses, verdicts, holders) {
		needs := podsOf(append([]*daemonSet{next.daemonSet}, next.holders...))
		result.Needs = append(result.Needs, needs...)
		if w.Facts.Known(needs...) {
			s := surveyNodes(w, next)
			surveys = append(surveys, s)
			if !s.settled() {
				busy.Insert(s.yielding()...)
			}
		}
	}
	var steps []*step
	for _, s := range surveys {
		next := s.step(busy.HasAny(s.yielding()...))
		if next.takes {
			busy.Insert(s.yielding()...)
		}
		steps = append(steps, next)
		result.RequeueAt, result.records[s.ID()] = model.Earliest(result.RequeueAt, s.requeueAt()), next.record
		if s.contested > 0 || !s.settled() && len(s.yielding()) > 0 {
			result.Progress[s.Key] = s.handoverProgress()
		}
	}
	steps = append(steps, backfills(w, surveys, holders)...)
	result.Actions = combine(steps)
	return result
}

func podsOf(daemonSets []*daemonSet) (needs []model.Need) {
	for _, d := range daemonSets {
		needs = append(needs, model.PodsOf(d.Object))
	}
	return needs
}

// Records returns the next ledger's NodeRollouts.
func Records(w *model.World, verdicts []prune.Verdict, results ...Result) map[string]ledger.NodeRollout {
	// Rule 7 reads a record until the old version is pruned.
	anyStale := slices.ContainsFunc(verdicts, func(v prune.Verdict) bool { return v.Kind == object.DaemonSet })
	records := map[string]ledger.NodeRollout{}
	for id, record := range w.Ledger.NodeRollouts {
		key, _ := object.ParseID(id)
		live := w.Live[key]
		unfinished := live != nil && (anyStale || diff.InHandover(live) || !live.Health.RolledOut)
		if unfinished || w.UnreadKinds[object.DaemonSet] != nil {
			records[id] = record
		}
	}
	for _, result := range results {
		maps.Copy(records, result.records)
	}
	return records
}
