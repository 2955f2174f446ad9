package plan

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
	"github.com/addonmanager/addon-manager/internal/plan/hooks"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/plan/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/rollout"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// outcome is what the steps have decided. Its methods put that into words, and decide nothing.
type outcome struct {
	w        *model.World
	items    model.Items
	statuses model.Statuses
	order    rollout.Order
	verdicts []prune.Verdict
	holds    []model.Hold
	twins    []twin
	runs     hooks.Runs
	versions rollback.Result
	// progress says how far each handover has come.
	progress   map[object.Key]string
	backingOff []delayed
	needs      []model.Need
}

// ProblemAt converts a problem in a file, about an object or, with the zero key, about none.
func ProblemAt(problem manifest.Problem, key object.Key) report.Problem {
	return report.Problem{File: problem.File, Line: problem.Line, Addon: problem.Addon, Object: key.Ref(), Message: problem.Message}
}

// Pauses lists the pauses that a ledger holds.
func Pauses(l ledger.Ledger) []report.Pause {
	pauses := []report.Pause{}
	for _, name := range slices.Sorted(maps.Keys(l.Pauses)) {
		pause := l.Pauses[name]
		if name == ledger.WholeSet {
			name = ""
		}
		pauses = append(pauses, report.Pause{Addon: name, By: pause.By, Reason: pause.Reason, Since: pause.Since})
	}
	return pauses
}

// WithOrders returns a published status with what a ledger has gained since. With no daemon, nobody has published that.
func WithOrders(status report.Report, l ledger.Ledger) report.Report {
	annotated := slices.DeleteFunc(status.Pauses, func(pause report.Pause) bool { return pause.Object.Name == "" })
	status.Pauses = append(Pauses(l), annotated...)
	for _, name := range slices.Sorted(maps.Keys(l.Histories)) {
		if warning, pending := PendingRollback(name, l.Histories[name]); pending && !slices.Contains(status.Warnings, warning) {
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

func (o outcome) report() report.Report {
	w := o.w
	d := &draft{report.New(w.Set)}
	d.Revision, d.Time = string(w.Desired.Directory.Revision), w.Now.UTC().Truncate(time.Second)
	d.Prune = report.PruneSettings{
		Enabled: w.Prune, Whitelist: sets.List(sets.New(w.Whitelist...)), GraceSeconds: w.Grace.Seconds(),
		LimitPercent: w.LimitPercent, Inherited: w.PruneInherited, AllowEmpty: w.AllowEmpty,
	}
	d.Pauses = Pauses(w.Ledger.Ledger)
	for _, action := range o.backingOff {
		d.fail(report.Problem{Addon: action.Addon, Object: action.Object, Message: action.failure.Message}, action.failure.Transient)
	}
	o.addInputProblems(d)
	d.Addons = make([]report.Addon, 0, len(o.items.Addons))
	doubled := sets.New[string]()
	for _, t := range o.twins {
		doubled.Insert(t.newer.From.Addon)
	}
	for _, addon := range o.items.Addons {
		line := o.addonLine(d, addon)
		line.TwoVersions = doubled.Has(addon.Name)
		d.Addons = append(d.Addons, line)
	}
	o.addWayBack(d)
	slices.SortFunc(d.Addons, func(a, b report.Addon) int { return strings.Compare(a.Name, b.Name) })
	reasons := reasonsOf(o.verdicts, o.holds)
	for _, h := range o.holds {
		d.Holds = append(d.Holds, report.Hold{Kind: h.Kind, Addon: h.From.Addon, Object: h.Ref(), Reason: h.Reason, Command: reasons.holdCommand(w, h)})
	}
	commands := reasons.waysOut(w, o.verdicts)
	for _, v := range o.verdicts {
		d.Stale = append(d.Stale, o.staleLine(d, v, commands[v.UID]))
	}
	for _, t := range o.twins {
		if !t.passing {
			d.warn(t.warning(w, commands[t.old.UID]))
		}
	}
	o.addFailedReads(d)
	o.addHistoryWarning(d)
	return d.Report
}

// addWayBack is for a set that was given up as a whole.
func (o outcome) addWayBack(d *draft) {
	if len(d.Addons) == 0 || slices.ContainsFunc(d.Addons, func(a report.Addon) bool { return a.State != report.Released }) {
		return
	}
	message := "every addon is released; to come back: " + addonCommand(o.w, "resume", "", " --all")
	if o.w.Set != object.DefaultSet {
		message += ", and then pass --adopt"
	}
	d.warn(report.Problem{Message: message})
}

func (o outcome) addInputProblems(d *draft) {
	w, dir := o.w, o.w.Desired.Directory
	for _, problem := range dir.Problems {
		d.fail(ProblemAt(problem, object.Key{}), false)
	}
	if len(dir.Problems) == 0 && prune.EmptyDirectory(w) {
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
func (o outcome) addFailedReads(d *draft) {
	refusal := o.w.Facts.PodsRefusal
	if refusal != nil {
		d.warn(report.Problem{Message: fmt.Sprintf("cannot list pods, so workloads are judged by their templates, and handovers wait: %v", refusal)})
	}
	said := sets.New[string]()
	for _, need := range o.needs {
		answer := o.w.Facts.Answer(need)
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

var statesByUrgency = report.States()

// addonLine keeps the most urgent state of an addon, with the first message for it.
type addonLine struct{ report.Addon }

func (l *addonLine) note(state report.State, message string) {
	l.noteAbout(report.Object{}, state, message)
}

func (l *addonLine) noteAbout(about report.Object, state report.State, message string) {
	if slices.Index(statesByUrgency, state) < slices.Index(statesByUrgency, l.State) || state == report.Healthy && l.State == state && l.Message == "" {
		l.State, l.Message, l.Object = state, message, about
	}
}

func (o outcome) addonLine(d *draft, a model.AddonItems) report.Addon {
	line := addonLine{report.Addon{Name: a.Name, State: report.Healthy, Objects: len(a.Items)}}
	if o.w.Released(a.Name) {
		line.note(report.Released, "not managed until its files change")
		return line.Addon
	}
	if o.w.PausedByHand(a.Name) {
		message := ""
		if name := pausedAs(o.w, a.Name); name != "" && name != a.Name {
			message = "paused under its former name; to go on: " + addonCommand(o.w, "resume", name, "")
		}
		line.note(report.Paused, message)
	}
	if a.Unreadable {
		line.note(report.Failed, "a file cannot be read")
	}
	if a.Fault != nil {
		d.fail(ProblemAt(*a.Fault, object.Key{}), false)
		line.note(report.Failed, a.Fault.Message)
	}
	if waitsFor := o.order.Turns[a.Name].WaitsFor; waitsFor != "" {
		line.note(report.Waiting, waitsFor)
		line.Command = approveCommand(o.w, a.Name, []report.HoldKind{report.HoldOrder}, nil)
	}
	if run := o.runs[a.Name]; run != nil && run.Reason != "" && o.order.Turns[a.Name].Open() {
		o.addHook(d, &line, run)
	}
	for _, it := range a.Items {
		o.addItem(d, &line, o.statuses.Of(it))
	}
	if len(a.Items) > 0 && !slices.ContainsFunc(a.Items, func(it *model.Item) bool { return it.Skipped == "" }) {
		line.note(report.Skipped, a.Items[0].Skipped)
	}
	o.addRollback(d, &line, a)
	return line.Addon
}

func (o outcome) addHook(d *draft, line *addonLine, run *hooks.Run) {
	problem := report.Problem{Addon: line.Name, File: o.w.Desired.Directory.Documents[line.Name].From.File, Message: run.Reason}
	if run.Hook != nil {
		problem = ProblemAt(manifest.Problem{Origin: run.Hook.From, Message: run.Reason}, run.Hook.Key)
		// Even one that has not failed may be waiting for what the change would fix.
		command := approveCommand(o.w, line.Name, []report.HoldKind{report.HoldHook}, nil)
		d.Holds = append(d.Holds, report.Hold{Kind: report.HoldHook, Addon: line.Name, Object: problem.Object, Reason: run.Reason, Command: command})
	}
	if run.Failed {
		line.note(report.Failed, run.Reason)
		d.fail(problem, !run.Stuck)
		return
	}
	line.note(report.Unhealthy, run.Reason)
	d.wait(report.Wait{Addon: line.Name, Object: problem.Object, For: run.Reason})
}

func (o outcome) addItem(d *draft, line *addonLine, s *model.Status) {
	note := func(state report.State, message string) { line.noteAbout(s.Ref(), state, s.Key.String()+": "+message) }
	warn := func(message string) { d.warn(ProblemAt(manifest.Problem{Origin: s.From, Message: message}, s.Key)) }
	line.Pods, line.ReadyPods = line.Pods+s.Health.Wanted, line.ReadyPods+s.Health.Ready
	if s.Works() {
		line.Ready++
	}
	if s.PausedObject && s.Live.Paused() {
		d.Pauses = append(d.Pauses, report.Pause{Addon: s.From.Addon, Object: s.Ref()})
	} else if s.PausedObject && !o.w.Paused(s.From.Addon) {
		warn("it is left alone while its former addon is paused; to go on: " + addonCommand(o.w, "resume", pausedAs(o.w, s.Live.Addon()), ""))
	}
	if len(s.Dropped) > 0 {
		message := "the server dropped " + text.ListSome(s.Dropped) + "; it is applied once the server takes it"
		warn(message)
		note(report.Healthy, message)
	}
	switch {
	case s.Skipped != "":
		warn(s.Skipped)
	case s.Failure != nil:
		d.fail(ProblemAt(s.Failure.Problem, s.Key), s.Failure.Transient)
		note(report.Failed, s.Failure.Message)
	case s.Works():
		if s.Health.Message != "" {
			note(report.Healthy, s.Health.Message)
		}
	default:
		why := o.whyNotWorking(s)
		if !s.PausedObject || !s.Health.Healthy {
			note(report.Unhealthy, why)
		}
		if inProgress(o.w, s) {
			d.wait(report.Wait{Addon: s.From.Addon, Object: s.Ref(), For: why})
		}
	}
}

func (o outcome) whyNotWorking(s *model.Status) string {
	switch progress := o.progress[s.Key]; {
	case s.Write != nil && !s.Current || s.Live == nil:
		return "not applied yet"
	case progress != "" && !s.Health.Healthy:
		return progress + "; " + s.Health.Message
	}
	return cmp.Or(s.Health.Message, "not at its manifest's version")
}

func (o outcome) staleLine(d *draft, v prune.Verdict, command string) report.Stale {
	hold := v.First()
	line := report.Stale{Object: v.Ref(), Addon: v.Addon, Rule: hold.Rule, Cause: hold.Cause, Reason: hold.Reason, PruneAt: hold.Until, Command: command}
	const shown = 5
	for _, successor := range slices.Concat(v.Heirs[:min(len(v.Heirs), shown)], v.Successors.First(shown)) {
		if len(line.Successors) < shown && !slices.Contains(line.Successors, successor.Ref()) {
			line.Successors = append(line.Successors, successor.Ref())
		}
	}
	switch {
	case v.Deleting:
		line.Reason = beingDeleted(v.Object)
		if hold.Rule == 0 {
			d.wait(report.Wait{Addon: v.Addon, Object: line.Object, For: line.Reason})
		}
	case !o.w.Prune:
		line.Reason = cmp.Or(line.Reason, prune.Disabled)
	case hold.Rule == 0:
		line.Reason = "to be pruned now"
	case hold.Ends:
		d.wait(report.Wait{Addon: v.Addon, Object: line.Object, For: line.Reason})
	case !hold.Until.IsZero():
		d.wait(report.Wait{Addon: v.Addon, Object: line.Object, For: "the grace period", Until: hold.Until})
	}
	return line
}
