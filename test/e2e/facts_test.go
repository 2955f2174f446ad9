package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/pkg/report"
)

// fact is something that a report may show. The parts that some take must all be in the
// message. They are names and other programs' words, never our own wording.
type fact struct {
	what   string
	isTrue func(*world, report.Report) bool
}

// held is an object that a prune rule keeps.
func held(ref string, rule int) fact {
	return fact{fmt.Sprintf("%s held by rule %d", ref, rule), func(w *world, r report.Report) bool { return w.ruleOf(r, ref) == rule }}
}

// heldFor is an object that is kept for one cause.
func heldFor(ref string, cause report.Cause, parts ...string) fact {
	return fact{fmt.Sprintf("%s held for %s %q", ref, cause, parts), func(w *world, r report.Report) bool {
		stale, found := w.staleIn(r, ref)
		return found && stale.Cause == cause && w.hasAll(stale.Reason, parts)
	}}
}

func inState(addon string, state report.State, parts ...string) fact {
	return fact{fmt.Sprintf("%s in the state %s %q", addon, state, parts), func(w *world, r report.Report) bool {
		return slices.ContainsFunc(r.Addons, func(a report.Addon) bool { return a.Name == addon && a.State == state && w.hasAll(a.Message, parts) })
	}}
}

func changed(verb report.Verb, ref string, parts ...string) fact {
	return fact{fmt.Sprintf("%s %s %q", verb, ref, parts), func(w *world, r report.Report) bool {
		return slices.ContainsFunc(r.Changes, func(c report.Change) bool {
			return c.Verb == verb && w.is(c.Object, ref) && w.hasAll(c.Reason+"\n"+c.Diff, parts)
		})
	}}
}

// offers is a command that lifts a hold.
func offers(command string) fact {
	return fact{"the command " + command, func(w *world, r report.Report) bool {
		return slices.ContainsFunc(r.Stale, func(s report.Stale) bool { return s.Command == w.expand(command) }) ||
			slices.ContainsFunc(r.Addons, func(a report.Addon) bool { return a.Command == w.expand(command) })
	}}
}

// publishedBy takes the command, the host or both.
func publishedBy(words ...string) fact {
	return fact{fmt.Sprintf("the publisher %q", words), func(_ *world, r report.Report) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(strings.Fields(r.Publisher), word) })
	}}
}

// place is what a problem is about. Its zero fields match anything.
type place struct {
	ref, file string
	line      int
}

var anywhere place

func about(ref string) place   { return place{ref: ref} }
func inFile(file string) place { return place{file: file} }

func failure(at place, parts ...string) fact {
	return fact{fmt.Sprintf("a failure at %+v %q", at, parts), func(w *world, r report.Report) bool { return w.hasProblem(r.Failures, at, parts) }}
}

func warning(at place, parts ...string) fact {
	return fact{fmt.Sprintf("a warning at %+v %q", at, parts), func(w *world, r report.Report) bool { return w.hasProblem(r.Warnings, at, parts) }}
}

func either(a, b fact) fact {
	return fact{a.what + " or " + b.what, func(w *world, r report.Report) bool { return a.isTrue(w, r) || b.isTrue(w, r) }}
}

func not(f fact) fact {
	return fact{"not " + f.what, func(w *world, r report.Report) bool { return !f.isTrue(w, r) }}
}

func (w *world) hasProblem(problems []report.Problem, at place, parts []string) bool {
	return slices.ContainsFunc(problems, func(p report.Problem) bool {
		return (at.ref == "" || w.is(p.Object, at.ref)) && (at.file == "" || p.File == at.file) && (at.line == 0 || p.Line == at.line) && w.hasAll(p.Message, parts)
	})
}

func (w *world) hasAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, w.expand(part)) })
}

// is takes Kind/namespace/name, or Kind/name for an object in the world's namespace or in none.
func (w *world) is(o report.Object, ref string) bool {
	ref = w.expand(ref)
	return o.String() == ref || o.Namespace == w.name && o.Kind+"/"+o.Name == ref
}

func (w *world) staleIn(r report.Report, ref string) (report.Stale, bool) {
	for _, stale := range r.Stale {
		if w.is(stale.Object, ref) {
			return stale, true
		}
	}
	return report.Stale{}, false
}

// notStale stands in for the rule of an object that is not stale.
const notStale = -1

func (w *world) ruleOf(r report.Report, ref string) int {
	if stale, found := w.staleIn(r, ref); found {
		return stale.Rule
	}
	return notStale
}

// missing describes the facts that a report does not show.
func (w *world) missing(r report.Report, facts []fact) (missing []string) {
	for _, f := range facts {
		if !f.isTrue(w, r) {
			missing = append(missing, f.what)
		}
	}
	return missing
}

func (w *world) shows(r report.Report, facts ...fact) {
	w.t.Helper()
	if missing := w.missing(r, facts); len(missing) > 0 {
		text, _ := json.Marshal(r)
		w.t.Fatalf("the report lacks %s:\n%s", strings.Join(missing, "; "), text)
	}
}

// counting is an object whose grace is running.
func counting(ref string) fact {
	return fact{ref + " with a running grace", func(w *world, r report.Report) bool { return !w.pruneAt(r, ref).IsZero() }}
}

func (w *world) pruneAt(r report.Report, ref string) time.Time {
	stale, _ := w.staleIn(r, ref)
	return stale.PruneAt
}

// onHold is a hold on an object that a manifest names.
func onHold(ref string, kind report.HoldKind) fact {
	return fact{fmt.Sprintf("a %s hold on %s", kind, ref), func(w *world, r report.Report) bool {
		return slices.ContainsFunc(r.Holds, func(h report.Hold) bool { return h.Kind == kind && w.is(h.Object, ref) })
	}}
}
