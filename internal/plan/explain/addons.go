package explain

import (
	"cmp"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon/hooks"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// This file writes each addon's line.

var statesByUrgency = report.States()

// addonLine keeps the most urgent state of an addon, with the first message for it.
type addonLine struct{ report.Addon }

func (l *addonLine) note(state report.State, message string) {
	l.noteAbout(report.Object{}, state, message)
}

func (l *addonLine) noteAbout(about report.Object, state report.State, message string) {
	if slices.Index(statesByUrgency, state) < slices.Index(statesByUrgency, l.State) || state == report.Healthy && l.State == state && l.Message == "" {
		l.State = state
		l.Message, l.Object = message, about
	}
}

// addonLine takes the statuses of the addon's manifests in force, if its files cannot be applied.
func (o Outcome) addonLine(d *draft, a model.AddonItems, inForce []*model.Status) report.Addon {
	step := o.Steps.ByName[a.Name]
	line := addonLine{report.Addon{Name: a.Name, State: report.Healthy, Phase: step.Phase, Objects: len(a.Items)}}
	switch step.Phase {
	case report.PhaseReleased:
		line.note(report.Released, "not managed until its files change")
		return line.Addon
	case report.PhasePaused:
		message := ""
		if len(step.Record.Former) > 0 && step.Record.Pause != nil {
			message = "it was renamed, and is still paused; to go on: " + resumeCommand(o.World, a.Name)
		}
		line.note(report.Paused, message)
	default:
	}
	if a.Unreadable && !o.World.Desired.Outdated {
		line.note(report.Failed, "a file cannot be read")
	}
	if a.Fault != nil {
		d.fail(ProblemAt(*a.Fault, object.Key{}), false)
		line.note(report.Failed, a.Fault.Message)
	}
	for _, h := range step.Holds {
		if h.Kind == report.HoldOrder {
			line.note(report.Waiting, h.Reason)
		}
	}
	if step.Hooks != nil && step.Hooks.Reason != "" {
		o.addHook(d, &line, step.Hooks)
	}
	for _, it := range a.Items {
		o.addItem(d, &line, o.Statuses.Of(it))
	}
	if len(a.Items) == 0 {
		line.addInForce(inForce)
	} else if !slices.ContainsFunc(a.Items, func(it *model.Item) bool { return it.Skipped == "" }) {
		line.note(report.Skipped, a.Items[0].Skipped)
	}
	addRollback(d, &line, step)
	return line.Addon
}

// addInForce counts the objects of an addon that has no usable files.
func (l *addonLine) addInForce(statuses []*model.Status) {
	l.Objects = len(statuses)
	for _, s := range statuses {
		l.Pods, l.ReadyPods = l.Pods+s.Health.Wanted, l.ReadyPods+s.Health.Ready
		if s.Works() {
			l.Ready++
		} else {
			l.noteAbout(s.Ref(), report.Unhealthy, s.Key.String()+": "+cmp.Or(s.Health.Message, "not at the version in force"))
		}
	}
}

func (o Outcome) addHook(d *draft, line *addonLine, run *hooks.Run) {
	problem := report.Problem{Addon: line.Name, Message: run.Reason}
	if document := o.World.Desired.Directory.Documents[line.Name]; run.Hook == nil && document != nil {
		problem.File = document.From.File
	} else if run.Hook != nil {
		problem = ProblemAt(manifest.Problem{Origin: run.Hook.From, Message: run.Reason}, run.Hook.Key)
	}
	if run.Failed {
		line.note(report.Failed, run.Reason)
		d.fail(problem, !run.Stuck)
		return
	}
	line.note(report.Unhealthy, run.Reason)
	d.wait(report.Wait{Addon: line.Name, Object: problem.Object, For: run.Reason})
}

func (o Outcome) addItem(d *draft, line *addonLine, s *model.Status) {
	note := func(state report.State, message string) { line.noteAbout(s.Ref(), state, s.Key.String()+": "+message) }
	warn := func(message string) { d.warn(ProblemAt(manifest.Problem{Origin: s.From, Message: message}, s.Key)) }
	line.Pods, line.ReadyPods = line.Pods+s.Health.Wanted, line.ReadyPods+s.Health.Ready
	if s.Works() {
		line.Ready++
	}
	if s.PausedObject && s.Live.Paused() {
		d.Pauses = append(d.Pauses, report.Pause{Addon: s.From.Addon, Object: s.Ref()})
	} else if s.PausedObject && !o.World.Paused(s.From.Addon) {
		warn("it is left alone while its former addon is paused; to go on: " + resumeCommand(o.World, s.Live.Addon()))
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
		if s.InProgress(o.World) {
			d.wait(report.Wait{Addon: s.From.Addon, Object: s.Ref(), For: why})
		}
	}
}

func (o Outcome) whyNotWorking(s *model.Status) string {
	switch progress := o.Progress[s.Key]; {
	case s.Write != nil && !s.Current || s.Live == nil:
		return "not applied yet"
	case progress != "" && !s.Health.Healthy:
		return progress + "; " + s.Health.Message
	}
	return cmp.Or(s.Health.Message, "not at its manifest's version")
}
