package prune

import (
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// maxClocks keeps the ledger within a ConfigMap's size. Further objects wait their turn.
const maxClocks = 3000

// InGrace starts the reason of an object whose grace period runs.
const InGrace = "in the grace period"

// withClocks starts the clock of each new candidate, and carries on those that run.
func withClocks(w *model.World, verdicts []Verdict) []Verdict {
	if !w.Prune {
		return verdicts
	}
	verdicts = slices.Clone(verdicts)
	running := 0
	for i, v := range verdicts {
		// While rule 1 holds, it is not known whether the object is stale: its clock is left as it is.
		if clock, found := w.Ledger.Stale[v.UID]; found && (v.Candidate() || v.First().Rule == report.RuleComplete) {
			verdicts[i].clock = clock
			running++
		}
	}
	for i, v := range verdicts {
		clock := v.clock
		if !v.Candidate() || clock.Since.IsZero() && running >= maxClocks {
			continue
		}
		if clock.Since.IsZero() {
			running++
		}
		// A clock in the future was set by a wrong clock, and might never run out.
		if clock.Since.IsZero() || clock.Since.After(w.Now) {
			clock.Since = w.Now.UTC()
		}
		successors := digestOf(v.Successors)
		clock.Approved = clock.Approved && clock.Successors == successors
		clock.Object, clock.Addon, clock.Successors = v.ID(), v.Addon, successors
		verdicts[i].clock = clock
	}
	return verdicts
}

func digestOf(items []*model.Item) string {
	if len(items) == 0 {
		return ""
	}
	digests := make([]string, len(items))
	for i, it := range items {
		digests[i] = it.Digest
	}
	return object.Digest(digests...)
}

// graceEnded is rule 6.
func graceEnded(in *input, _ []Verdict) check {
	return func(v Verdict) Hold {
		switch end := v.clock.Since.Add(in.Grace); {
		case !in.Prune:
		case v.clock.Since.IsZero():
			return Hold{Cause: report.CauseGracePeriod, Reason: "its grace period starts when fewer objects are stale", Until: in.Now.Add(max(in.Grace, time.Second))}
		case in.Now.Before(end):
			return Hold{Cause: report.CauseGracePeriod, Reason: InGrace, Until: end}
		}
		return Hold{}
	}
}
