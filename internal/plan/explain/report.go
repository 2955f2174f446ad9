// Package explain puts a plan into the words of its report. It decides nothing.
package explain

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Outcome is what the steps of a plan have decided.
type Outcome struct {
	World    *model.World
	Items    model.Items
	Statuses model.Statuses
	// Repairs are the statuses of the manifests in force, where the files cannot be applied.
	Repairs model.Statuses
	// Revoked lists by addon the objects that are not repaired, for the sake of a rotated secret.
	Revoked  map[string][]object.Key
	Steps    addon.Steps
	Retired  addon.Retirement
	Verdicts []prune.Verdict
	// Holds are those on objects.
	Holds []hold.Hold
	Twins []Twin
	// Progress says how far each handover has come.
	Progress   map[object.Key]string
	BackingOff []backoff.Delayed
	Needs      []model.Need
}

// ProblemAt converts a problem in a file, about an object or, with the zero key, about none.
func ProblemAt(problem manifest.Problem, key object.Key) report.Problem {
	return report.Problem{File: problem.File, Line: problem.Line, Addon: problem.Addon, Object: key.Ref(), Message: problem.Message}
}

func pauses(l ledger.Ledger) []report.Pause {
	all := []report.Pause{}
	add := func(name string, pause *ledger.Pause) {
		if pause != nil {
			all = append(all, report.Pause{Addon: name, By: pause.By, Reason: pause.Reason, Since: pause.Since})
		}
	}
	add("", l.Pause)
	for name := range l.Addons {
		add(name, l.Addons[name].Pause)
	}
	slices.SortFunc(all, func(a, b report.Pause) int { return strings.Compare(a.Addon, b.Addon) })
	return all
}

// WithOrders returns a published status with what a ledger has gained since. With no daemon, nobody has published that.
func WithOrders(status report.Report, l ledger.Ledger) report.Report {
	annotated := slices.DeleteFunc(status.Pauses, func(pause report.Pause) bool { return pause.Object.Name == "" })
	status.Pauses = append(pauses(l), annotated...)
	for _, name := range slices.Sorted(maps.Keys(l.Addons)) {
		if warning, pending := PendingRollback(name, l.Addons[name]); pending && !slices.Contains(status.Warnings, warning) {
			status.Warnings = append(status.Warnings, warning)
		}
	}
	return status
}

// draft is a report that is being written.
type draft struct{ report.Report }

func (d *draft) fail(problem report.Problem, transient bool) {
	d.Failures = append(d.Failures, problem)
	if transient {
		d.wait(report.Wait{Addon: problem.Addon, Object: problem.Object, For: problem.Message})
	}
}

func (d *draft) warn(problem report.Problem) { d.Warnings = append(d.Warnings, problem) }
func (d *draft) wait(wait report.Wait)       { d.Waiting = append(d.Waiting, wait) }

// Report lacks its Changes, which are those that the caller goes on to make.
func Report(o Outcome) report.Report {
	w := o.World
	d := &draft{report.New(w.Set)}
	d.Revision, d.Time = string(w.Desired.Directory.Revision), w.Now.UTC().Truncate(time.Second)
	d.Prune = report.PruneSettings{
		Enabled: w.Prune, Whitelist: sets.List(sets.New(w.Whitelist...)), GraceSeconds: w.Grace.Seconds(),
		LimitPercent: w.LimitPercent, Inherited: w.PruneInherited, AllowEmpty: w.AllowEmpty,
	}
	d.Pauses = pauses(w.Ledger.Ledger)
	for _, action := range o.BackingOff {
		d.fail(report.Problem{Addon: action.Addon, Object: action.Object, Message: action.Failure.Message}, action.Failure.Transient)
	}
	o.addInputProblems(d)
	d.Addons = make([]report.Addon, 0, len(o.Items.Addons))
	doubled := sets.New[string]()
	for _, t := range o.Twins {
		doubled.Insert(t.newer.From.Addon)
	}
	reasons, inForce := reasonsOf(o.Verdicts, o.Holds), o.addRepairs(d)
	for _, a := range o.Items.Addons {
		line := o.addonLine(d, a, inForce[a.Name])
		line.TwoVersions, line.CertificateExpiry = doubled.Has(a.Name), certificateExpiry(w, a)
		for _, h := range o.Steps.ByName[a.Name].Holds {
			if held := reasons.line(w, h); h.Kind == report.HoldOrder {
				line.Command = held.Command
			} else {
				d.Holds = append(d.Holds, held)
			}
		}
		d.Addons = append(d.Addons, line)
	}
	o.addWayBack(d)
	slices.SortFunc(d.Addons, func(a, b report.Addon) int { return strings.Compare(a.Name, b.Name) })
	for _, h := range o.Holds {
		d.Holds = append(d.Holds, reasons.line(w, h))
	}
	keptInForce := sets.New[object.Key]()
	if w.Desired.Outdated {
		d.Holds = append(d.Holds, reasons.line(w, hold.Hold{Kind: report.HoldOutdated, Reason: outdated}))
		for _, s := range o.Repairs {
			keptInForce.Insert(s.Key)
		}
	}
	commands := reasons.waysOut(w, o.Verdicts)
	for _, v := range o.Verdicts {
		if !keptInForce.Has(v.Key) {
			d.Stale = append(d.Stale, o.staleLine(d, v, commands[v.UID]))
		}
	}
	for _, t := range o.Twins {
		if !t.passing {
			d.warn(t.warning(w, commands[t.old.UID]))
		}
	}
	o.addFailedReads(d)
	o.addHistoryWarning(d)
	d.Warnings = append(d.Warnings, o.releaseWarnings()...)
	return d.Report
}

const outdated = "the leader has files or a secret that the set has moved on from, so it keeps the version in force; " +
	"copy the newer ones to it, or approve to apply its older ones"

// addRepairs reports those that fail, and returns the statuses by addon.
func (o Outcome) addRepairs(d *draft) map[string][]*model.Status {
	byAddon := map[string][]*model.Status{}
	for i := range o.Repairs {
		s := &o.Repairs[i]
		byAddon[s.From.Addon] = append(byAddon[s.From.Addon], s)
		if s.Failure != nil {
			d.fail(report.Problem{Addon: s.From.Addon, Object: s.Ref(), Message: "cannot be repaired to the version in force: " + s.Failure.Message}, s.Failure.Transient)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.Revoked)) {
		for _, key := range o.Revoked[name] {
			d.warn(report.Problem{Addon: name, Object: key.Ref(), Message: "it is left as it is, even if deleted, until its files can be applied: the version in force may hold an earlier value of a secret variable"})
		}
	}
	return byAddon
}

// addWayBack is for a set that was given up as a whole.
func (o Outcome) addWayBack(d *draft) {
	if len(d.Addons) == 0 || slices.ContainsFunc(d.Addons, func(a report.Addon) bool { return a.State != report.Released }) {
		return
	}
	message := "every addon is released; to come back: " + hold.Command("resume", "", " --all"+o.World.CommandFlags)
	if o.World.Set != object.DefaultSet {
		message += ", and then pass --adopt"
	}
	d.warn(report.Problem{Message: message})
}

func (o Outcome) addInputProblems(d *draft) {
	w, dir := o.World, o.World.Desired.Directory
	for _, problem := range dir.Problems {
		d.fail(ProblemAt(problem, object.Key{}), false)
	}
	if len(dir.Problems) == 0 && prune.EmptyDirectory(w) && !w.Desired.Outdated {
		d.fail(report.Problem{Message: prune.NoObjects}, false)
	}
	for _, kind := range slices.SortedFunc(maps.Keys(w.UnreadKinds), func(a, b object.Kind) int { return strings.Compare(a.String(), b.String()) }) {
		d.fail(report.Problem{Message: fmt.Sprintf("cannot list %s: %v", kind, w.UnreadKinds[kind])}, true)
	}
	if fault := w.Ledger.Fault(); fault != nil {
		d.fail(report.Problem{Message: "pruning is suspended: " + fault.Error()}, w.Ledger.Transient())
	}
	for _, blank := range dir.Blank {
		d.warn(ProblemAt(manifest.Problem{Origin: blank, Message: "the file, or an input of its build, is blank; whatever came from it is kept until it is filled or removed"}, object.Key{}))
	}
	d.Warnings = append(d.Warnings, chartWarnings(w)...)
	for _, warning := range w.Warnings {
		d.warn(report.Problem{Message: warning})
	}
}

// addFailedReads warns once for each topic and error, however many objects it concerns.
func (o Outcome) addFailedReads(d *draft) {
	refusal := o.World.Facts.PodsRefusal
	if refusal != nil {
		d.warn(report.Problem{Message: fmt.Sprintf("cannot list pods, so workloads are judged by their templates, and handovers wait: %v", refusal)})
	}
	said := sets.New[string]()
	for _, need := range o.Needs {
		answer := o.World.Facts.Answer(need)
		saidAbove := refusal != nil && (need.Topic == model.Pods || need.Selection.Kind == object.Pod)
		if answer.Err == nil || errors.Is(answer.Err, model.ErrNotRead) || answer.Forbidden && (need.Optional || saidAbove) {
			continue
		}
		problem := report.Problem{Message: fmt.Sprintf("cannot list %s: %v", need.Selection.Kind, answer.Err)}
		if need.Of != nil {
			problem = report.Problem{Addon: need.Of.Addon(), Object: need.Of.Ref(), Message: fmt.Sprintf("cannot list its %s: %v", need.Topic, answer.Err)}
		}
		if said.Has(problem.Message) {
			continue
		}
		said.Insert(problem.Message)
		d.warn(problem)
		if answer.Transient {
			d.wait(report.Wait{Addon: problem.Addon, Object: problem.Object, For: problem.Message})
		}
	}
}

func (o Outcome) staleLine(d *draft, v prune.Verdict, command string) report.Stale {
	first := v.First()
	line := report.Stale{Object: v.Ref(), Addon: v.Addon, Rule: first.Rule, Cause: first.Cause, Reason: first.Reason, PruneAt: first.Until, Command: command}
	const shown = 5
	for _, successor := range slices.Concat(v.Heirs[:min(len(v.Heirs), shown)], v.Successors.First(shown)) {
		if len(line.Successors) < shown && !slices.Contains(line.Successors, successor.Ref()) {
			line.Successors = append(line.Successors, successor.Ref())
		}
	}
	switch {
	case v.Deleting:
		line.Reason = model.BeingDeleted(v.Object)
		if first.Rule == 0 {
			d.wait(report.Wait{Addon: v.Addon, Object: line.Object, For: line.Reason})
		}
	case !o.World.Prune:
		line.Reason = cmp.Or(line.Reason, prune.Disabled)
	case first.Rule == 0:
		line.Reason = "to be pruned now"
	case first.Ends:
		d.wait(report.Wait{Addon: v.Addon, Object: line.Object, For: line.Reason})
	case !first.Until.IsZero():
		d.wait(report.Wait{Addon: v.Addon, Object: line.Object, For: "the grace period", Until: first.Until})
	}
	return line
}
