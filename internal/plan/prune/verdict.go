package prune

import (
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Hold is why one rule keeps an object. The zero Hold keeps nothing.
type Hold struct {
	Rule   int
	Cause  report.Cause
	Reason string
	// Until is the end of a grace period.
	Until time.Time

	// needs lists the facts that the check rests on, whether or not it holds.
	needs []model.Need
}

func hold(cause report.Cause, reason string) Hold { return Hold{Cause: cause, Reason: reason} }

// Holds reports whether it keeps the object.
func (h Hold) Holds() bool { return h.Cause != "" }

// Verdict is what the rules say of one stale object.
type Verdict struct {
	*Stale
	// Holds are in the order of the rules.
	Holds []Hold

	clock ledger.Stale
	needs []model.Need
}

func (v Verdict) with(rule int, h Hold) Verdict {
	v.needs = append(slices.Clip(v.needs), h.needs...)
	if h.Holds() {
		h.Rule = rule
		v.Holds = append(slices.Clip(v.Holds), h)
	}
	return v
}

// First returns the hold that is reported, or the zero Hold.
func (v Verdict) First() Hold {
	if len(v.Holds) == 0 {
		return Hold{}
	}
	return v.Holds[0]
}

// HeldBy reports whether a rule holds the object, even if an earlier one does too.
func (v Verdict) HeldBy(rule int) bool {
	return slices.ContainsFunc(v.Holds, func(h Hold) bool { return h.Rule == rule })
}

// Lasting returns a hold that neither time nor a healthy successor ends.
func (v Verdict) Lasting() (Hold, bool) {
	for _, h := range v.Holds {
		if h.Rule != report.RuleGrace && h.Rule != report.RuleSuccessors {
			return h, true
		}
	}
	return Hold{}, false
}

// Candidate is true when the object passes rules 1 to 5.
func (v Verdict) Candidate() bool {
	return !v.Deleting && (len(v.Holds) == 0 || Approvable(v.First().Rule))
}

// timed is true when the timing rules apply.
func (v Verdict) timed() bool { return v.Candidate() && !v.clock.Approved }

// Stuck is true for a hold that is a failure: neither the user's wish nor a matter of time.
func (v Verdict) Stuck() bool {
	rule := v.First().Rule
	return !v.Deleting && (rule == report.RuleComplete || rule > report.RuleGrace)
}

// Reason explains the first hold and, during the grace, those that will follow it.
func (v Verdict) Reason() string {
	reason := v.First().Reason
	if v.First().Rule == report.RuleGrace {
		for _, later := range v.Holds[1:] {
			reason += "; " + later.Reason
		}
	}
	return reason
}

// Record returns the object's entry in the next ledger, if its clock runs.
func (v Verdict) Record() (ledger.Stale, bool) {
	record := v.clock
	record.Rule = v.First().Rule
	return record, !record.Since.IsZero()
}

// RequeueAt is when the next grace period ends, or zero.
func RequeueAt(verdicts []Verdict) (at time.Time) {
	for _, v := range verdicts {
		at = model.Earliest(at, v.First().Until)
	}
	return at
}
