package prune

import (
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Obstacle is why one rule keeps an object. The zero Obstacle keeps nothing.
type Obstacle struct {
	Rule   int
	Cause  report.Cause
	Reason string
	// Until is the end of a grace period.
	Until time.Time
	// Ends is true for a hold of rule 5 that needs nobody's help to end.
	Ends bool

	// kind is what approve calls it, or "" if approve cannot lift it on this object.
	kind report.HoldKind
	// from is the object on which a hold began that was passed on to this one.
	from *Stale
	// starting is true when a successor is only starting, as far as can be told.
	starting bool
	// forSwap is true when only a Service that waits for a stale one's address is missing.
	forSwap bool
}

func obstacle(cause report.Cause, reason string) Obstacle {
	return Obstacle{Cause: cause, Reason: reason}
}

func liftable(kind report.HoldKind, cause report.Cause, reason string) Obstacle {
	return Obstacle{Cause: cause, Reason: reason, kind: kind}
}

// Keeps reports whether it keeps the object.
func (h Obstacle) Keeps() bool { return h.Cause != "" }

// Verdict is what the rules say of one stale object.
type Verdict struct {
	*Stale
	// Obstacles are in the order in which they were found.
	Obstacles []Obstacle
	// Candidate is true when the object passes rules 1 to 5.
	Candidate bool

	// record is its entry in the next ledger, if recorded.
	record   ledger.Stale
	recorded bool
	// firstGraceEnd is set until the object has been a candidate for a whole grace.
	firstGraceEnd time.Time
	// users are the stale objects that need it, and go with it.
	users []object.Key
}

func (v Verdict) with(rule int, h Obstacle) Verdict {
	if h.Keeps() && !slices.Contains(v.record.Lifted, h.kind) {
		h.Rule = rule
		v.Obstacles = append(slices.Clip(v.Obstacles), h)
	}
	return v
}

func (v Verdict) free() bool { return len(v.Obstacles) == 0 && !v.Deleting }

// First returns the hold that is reported, or the zero Obstacle. In the first grace, the wait for
// a successor to start is part of the grace.
func (v Verdict) First() Obstacle {
	if len(v.Obstacles) == 0 {
		return Obstacle{}
	}
	first := v.Obstacles[0]
	if !v.firstGraceEnd.IsZero() && !slices.ContainsFunc(v.Obstacles, func(h Obstacle) bool { return !h.starting }) {
		first.Rule, first.Cause, first.Reason = report.RuleGrace, report.CauseGracePeriod, "the grace period has not started: "+first.Reason
	}
	return first
}

// Undecided is true when something that could not be read keeps the rules from judging the object.
func (v Verdict) Undecided() bool {
	first := v.First()
	return first.Rule == report.RuleComplete || first.Rule == report.RuleUnprotected && first.Cause == report.CauseReadFailed
}

// Lasting returns a hold that neither time nor a healthy successor ends.
func (v Verdict) Lasting() (Obstacle, bool) {
	for _, h := range v.Obstacles {
		if !v.Candidate || h.Rule == report.RuleMassDeletion {
			return h, true
		}
	}
	return Obstacle{}, false
}

// Blocked is true for a hold that is neither the user's wish nor a matter of time.
func (v Verdict) Blocked() bool {
	return !v.Deleting && slices.ContainsFunc(v.Obstacles, func(h Obstacle) bool { return h.Rule == report.RuleComplete || h.Rule > report.RuleGrace })
}

// Overdue is true for an object that is Blocked, and past its first grace.
func (v Verdict) Overdue() bool { return v.Blocked() && v.firstGraceEnd.IsZero() }

// Liftable returns the kinds of hold that approve can lift on the object itself.
func (v Verdict) Liftable() []report.HoldKind {
	var kinds []report.HoldKind
	for _, h := range v.Obstacles {
		if h.kind != "" && !v.Deleting {
			kinds = append(kinds, h.kind)
		}
	}
	return kinds
}

// HeldFor returns the object whose hold was passed on to this one, or nil.
func (v Verdict) HeldFor() *Stale { return v.First().from }

// Record returns the object's entry in the next ledger, if it has one.
func (v Verdict) Record() (ledger.Stale, bool) {
	record := v.record
	record.Rule, record.Holds = v.First().Rule, v.Liftable()
	record.Serving = v.Candidate && v.Blocked() && v.Health.Ready > 0
	return record, v.recorded
}

// RequeueAt is when the next grace period ends, or zero.
func RequeueAt(verdicts []Verdict) (at time.Time) {
	for _, v := range verdicts {
		at = model.Earliest(at, v.First().Until)
		if v.Blocked() {
			at = model.Earliest(at, v.firstGraceEnd)
		}
	}
	return at
}
