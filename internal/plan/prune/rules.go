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

// check returns why one object is kept, or the zero Hold.
type check func(Verdict) Hold

// input is what the rules go by.
type input struct {
	*model.World
	statuses model.Statuses
}

// Rules 2 and 4 decide what is stale at all, and are in FindStale.
var (
	// candidateRules decide whether an object may be pruned at all. The first hold ends them.
	candidateRules = []rule{
		{report.RuleComplete, directoryComplete},
		{report.RuleComplete, each(fileComplete)},
		{report.RuleWhitelist, each(whitelisted)},
		{report.RuleOwned, each(inheritedSafely)},
		{report.RuleUnprotected, each(unprotected)},
		{report.RuleUnprotected, containerUnused},
	}
	// timingRules decide when. approve lifts them.
	timingRules = []rule{
		{report.RuleGrace, graceEnded},
		{report.RuleSuccessors, successorsHealthy},
		{report.RuleSuccessors, notNeededByPredecessor},
		{report.RuleMassDeletion, noMassDeletion},
	}
)

// each makes a rule of a check that needs to know nothing of other objects.
func each(one func(*model.World, *Stale) Hold) func(*input, []Verdict) check {
	return func(in *input, _ []Verdict) check {
		return func(v Verdict) Hold { return one(in.World, v.Stale) }
	}
}

// Judge puts every stale object through the rules.
func Judge(w *model.World, stale []*Stale, statuses model.Statuses) ([]Verdict, []model.Need) {
	if len(stale) == 0 {
		return nil, nil
	}
	in := &input{w, statuses}
	verdicts := make([]Verdict, len(stale))
	for i, s := range stale {
		verdicts[i].Stale = s
	}
	verdicts = apply(candidateRules, in, verdicts, func(v Verdict) bool { return len(v.Holds) == 0 })
	verdicts = withClocks(w, verdicts)
	verdicts = apply(timingRules, in, verdicts, Verdict.timed)
	verdicts = containersWaitForContents(w, verdicts)

	var needs []model.Need
	for _, v := range verdicts {
		needs = append(needs, v.needs...)
	}
	return verdicts, needs
}

// apply runs each rule in turn over the objects that it concerns.
func apply(rules []rule, in *input, verdicts []Verdict, concerns func(Verdict) bool) []Verdict {
	for _, r := range rules {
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

// Approvable reports whether approve lifts a hold by this rule.
func Approvable(rule int) bool { return rule >= report.RuleGrace }

// Disabled is the reason of an object that only --prune=false keeps.
const Disabled = "it would be pruned, but --prune=false is set"

// Actions prunes the objects that no rule holds.
func Actions(w *model.World, verdicts []Verdict) []*model.Action {
	var actions []*model.Action
	for _, v := range verdicts {
		if !w.Prune || v.Deleting || len(v.Holds) > 0 {
			continue
		}
		var names []string
		var confirm []object.Key
		for _, successor := range v.Successors {
			names = append(names, successor.Key.String())
			if successor.Live != nil {
				confirm = append(confirm, successor.Key)
			}
		}
		reason := "no manifest names it"
		switch {
		case v.clock.Approved:
			reason += "; approved"
		case len(names) > 0:
			reason = "replaced by " + text.ListSome(names)
		}
		action := model.NewAction(model.Prune, report.Prune, v.Object, v.Addon, reason)
		action.Confirm = confirm
		actions = append(actions, action)
	}
	return actions
}
