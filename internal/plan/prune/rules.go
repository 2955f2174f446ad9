// Package prune decides what may be deleted. The daemon, delete and validate all ask it.
package prune

import (
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// rule is one check of a numbered prune rule.
type rule struct {
	number int
	// prepare sees what the earlier rules said of every stale object.
	prepare func(in *input, earlier []Verdict) check
}

// check returns why one object is kept, or the zero Obstacle.
type check func(Verdict) Obstacle

// input is what the rules go by.
type input struct {
	*model.World
	items    model.Items
	statuses model.Statuses
	// unfinished says for each addon whose change is held or whose hooks are not over, why.
	unfinished map[string]string
	reader     *model.Reader
	workloads  workloadIndex
	// usage is known once the rules that look at one object alone have run.
	usage usage
}

// Rules 2 and 4 decide what is stale at all, and are in FindStale.
var (
	// objectRules look at one object alone, and usageRules at what needs it. The first hold ends them.
	objectRules = []rule{
		{report.RuleComplete, directoryComplete},
		{report.RuleComplete, each(fileComplete)},
		{report.RuleWhitelist, each(whitelisted)},
		{report.RuleOwned, each(inheritedSafely)},
		{report.RuleUnprotected, each(unprotected)},
	}
	usageRules = []rule{
		{report.RuleUnprotected, notInUse},
		{report.RuleUnprotected, containerUnused},
	}
	// upgradeRules are for what has passed those. Each is reported, and approve lifts each.
	upgradeRules = []rule{
		{report.RuleSuccessors, successorsWork},
		{report.RuleSuccessors, nodesCovered},
		{report.RuleMassDeletion, noMassDeletion},
	}
)

// each makes a rule of a check that needs to know nothing of other objects.
func each(one func(*model.World, *Stale) Obstacle) func(*input, []Verdict) check {
	return func(in *input, _ []Verdict) check {
		return func(v Verdict) Obstacle { return one(in.World, v.Stale) }
	}
}

// Judge puts every stale object through the rules. Rule 6 comes last, since the grace runs only
// while all the others pass. After each group, what is held passes its hold on to what it needs.
func Judge(w *model.World, items model.Items, stale []*Stale, statuses model.Statuses, unfinished map[string]string) ([]Verdict, []model.Need) {
	if len(stale) == 0 {
		return nil, nil
	}
	in := &input{World: w, items: items, statuses: statuses, unfinished: unfinished, reader: &model.Reader{Facts: w.Facts}, workloads: indexWorkloads(w.Live)}
	verdicts := make([]Verdict, len(stale))
	for i, s := range stale {
		verdicts[i].Stale = s
	}

	verdicts = apply(objectRules, in, verdicts, Verdict.free)
	in.usage = findUsage(in, verdicts)
	verdicts = apply(usageRules, in, verdicts, Verdict.free)
	verdicts = in.usage.spreadKept(verdicts)

	verdicts = withApprovals(w, verdicts)
	verdicts = apply(upgradeRules, in, verdicts, func(v Verdict) bool { return v.Candidate })
	verdicts = in.usage.spreadHeld(verdicts, in.workloads, swapped(in, verdicts))

	verdicts = withGrace(in, withRecords(w, verdicts))
	verdicts = in.usage.spreadWaiting(verdicts)
	return verdicts, in.reader.Needs
}

// apply runs each rule in turn over the objects that it concerns.
func apply(rules []rule, in *input, verdicts []Verdict, concerns func(Verdict) bool) []Verdict {
	for _, r := range rules {
		if !slices.ContainsFunc(verdicts, concerns) {
			break
		}
		check, next := r.prepare(in, verdicts), slices.Clone(verdicts)
		for i, v := range verdicts {
			if concerns(v) {
				next[i] = v.with(r.number, check(v))
			}
		}
		verdicts = next
	}
	return verdicts
}

// Disabled is the reason of an object that only --prune=false keeps.
const Disabled = "it would be pruned, but --prune=false is set"

// Actions prunes the objects that no rule holds.
func Actions(w *model.World, verdicts []Verdict) []*model.Action {
	var actions []*model.Action
	liveKeys := once(func(list []*model.Item) (keys []object.Key) {
		for _, it := range list {
			if it.Live != nil {
				keys = append(keys, it.Key)
			}
		}
		return keys
	})
	for _, v := range verdicts {
		if !w.Prune || !v.free() {
			continue
		}
		reason := "no manifest names it"
		if w.Desired.Directory.Disabled[v.Addon] {
			reason = "its addon has enabled: false"
		}
		switch {
		case len(v.record.Lifted) > 0:
			reason += "; approved"
		case len(v.Replacements) > 0:
			var names []string
			for _, it := range v.Replacements {
				names = append(names, it.Key.String())
			}
			reason = "replaced by " + text.ListSome(names)
		}
		action := model.NewAction(model.Prune, report.Prune, v.Object, v.Addon, reason)
		action.After = v.users
		action.Confirm = [][]object.Key{liveKeys(v.Successors.shared), liveKeys(v.Successors.own)}
		actions = append(actions, action)
	}
	return actions
}
