package addon

import (
	"time"

	"github.com/addonmanager/addon-manager/internal/plan/addon/hooks"
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Step is what an addon does now.
type Step struct {
	*Observed
	// Record is its entry in the next ledger.
	Record ledger.Record
	Phase  report.Phase
	// Turn says which of its manifests may be applied.
	Turn model.Turn
	// Hooks is nil unless its hooks may run.
	Hooks *hooks.Run
	Holds []hold.Hold
	// Recordings should be stored before any action is carried out.
	Recordings []*rollback.Recording
	// Deadline is zero unless the clock of its trial runs.
	Deadline Deadline
	// Due is the rollback of a trial whose time is up. It rests on the Condition's Faulty objects.
	Due       *ledger.Rollback
	RequeueAt time.Time
}

// Advance takes one addon as far as it can go now.
func Advance(w *model.World, record ledger.Record, o *Observed) *Step {
	s := &Step{Observed: o, Record: record, Turn: turnOf(w, record, o)}
	next := &s.Record
	next.Absence, next.StopsRollout = "", o.stopsRollout
	next.Waiting = s.Turn == model.OnlyRepairs && o.Fault == nil

	if s.Turn.Begun() {
		s.Hooks = o.run
		// Without all of its files, or with hooks that cannot begin, it is not known what the version is or needs.
		if (o.complete || o.changes) && (o.run == nil || o.run.Record.Phase != "") {
			s.letThrough(w, record)
		}
	}
	onTrial := next.Trial != nil && next.Released == nil
	if onTrial {
		next.Trial = s.followTrial(w)
	}
	if o.Restored != nil && (onTrial || next.Rollback.Failed) {
		next.Rollback = new(*next.Rollback)
		next.Rollback.Failed = next.Trial == nil && o.Condition.Fault != ""
	}
	if s.Hooks != nil {
		s.RequeueAt = model.Earliest(s.RequeueAt, s.Hooks.RequeueAt)
	} else {
		next.Hooks.Waiting = ""
	}
	s.Phase, s.Holds = s.phase(w), s.holds()
	return s
}

func turnOf(w *model.World, record ledger.Record, o *Observed) model.Turn {
	switch {
	case w.Paused(o.Name) || record.Released != nil:
		return model.Frozen
	case o.Restored != nil:
		// The way back waits for nobody.
		return model.Open
	case o.changes && o.Fault != nil:
		return model.OnlyRepairs
	case o.changes && o.waitsFor != "" && !record.Approved && !o.stopsRollout:
		return model.OnlyRepairs
	case o.run.Before():
		return model.BeforeHooks
	}
	return model.Open
}

// letThrough makes the desired version the target, and notes how far it has come. last is the record before this plan.
func (s *Step) letThrough(w *model.World, last ledger.Record) {
	next := &s.Record
	s.noteChange(w, last)
	if last.Target.IsZero() {
		next.FirstRevision = w.Desired.Directory.Revision
	} else if s.changes {
		next.FirstRevision = ""
	}
	next.Target, next.Approved = s.Version, false
	if s.Turn == model.Open {
		next.InForce = s.Version.Objects
	}
	if !s.complete {
		return
	}
	next.Partial = !s.run.Over() || s.refused
	if s.Restored != nil {
		return
	}
	next.Hooks = ledger.HookRun{}
	if s.run != nil {
		next.Hooks = s.run.Record
	}
	if s.chart != nil {
		// The renderer hears that the install is over only from the stored ledger, or it would render this very version as an upgrade.
		next.Chart = new(*s.chart)
		if s.run.Over() && hooks.Accepted(s.AddonItems) {
			next.Chart.Installed, next.Chart.Default = true, ""
		}
		next.Partial = next.Partial || !next.Chart.Installed
	}
}

func (s *Step) phase(w *model.World) report.Phase {
	r := s.Record
	switch {
	case r.Released != nil:
		return report.PhaseReleased
	case w.Ledger.Paused(s.Name):
		return report.PhasePaused
	case r.Rollback != nil:
		return report.PhaseRolledBack
	case s.Turn == model.OnlyRepairs || r.Target.IsZero() || s.run != nil && s.run.Record.Phase == "":
		return report.PhaseWaiting
	case r.Hooks.Phase == ledger.PreHooks:
		return report.PhasePreHooks
	case r.Hooks.Phase == ledger.PostHooks:
		return report.PhasePostHooks
	case r.Partial || s.changes:
		return report.PhaseApplying
	case r.Trial != nil:
		return report.PhaseTrial
	}
	return report.PhaseSteady
}

func (s *Step) holds() (holds []hold.Hold) {
	if s.Record.Waiting {
		holds = append(holds, hold.Hold{Kind: report.HoldOrder, Addon: s.Name, Reason: s.waitsFor})
	}
	// Even a hook that has not failed may be waiting for what the change would fix.
	if s.Hooks != nil && s.Hooks.Hook != nil {
		holds = append(holds, hold.Hold{Kind: report.HoldHook, Addon: s.Name, Object: s.Hooks.Hook.Key, Reason: s.Hooks.Reason})
	}
	if r := s.Record.Rollback; s.Restored != nil && (r.To == s.Record.Past().Restored || s.Restored.Err != nil) {
		holds = append(holds, hold.Hold{Kind: report.HoldRollback, Addon: s.Name, Reason: model.RolledBackTo(r.To) + ": " + r.Cause})
	}
	return holds
}
