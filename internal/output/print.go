// Package output shows reports: on a terminal, in the log, as Events and as metrics.
package output

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Printer writes reports for a person. All text from files and clusters goes through Printable.
type Printer struct {
	Out   io.Writer
	Color bool
}

const (
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

var labelColors = map[string]string{
	string(report.Create): green, string(report.Update): yellow, string(report.Repair): yellow, string(report.Handover): cyan, string(report.Roll): cyan, string(report.Hook): cyan,
	string(report.Recreate): red, string(report.Prune): red, "failed": red, "error": red, "warning": yellow,
}

func (p Printer) paint(color, text string) string {
	if !p.Color || color == "" {
		return text
	}
	return "\x1b[" + color + "m" + text + "\x1b[0m"
}

// Text writes one line.
func (p Printer) Text(line string) { _, _ = fmt.Fprintln(p.Out, text.Printable(line)) }

// Line writes a label in a column of its own, and a text.
func (p Printer) Line(label, line string) {
	_, _ = fmt.Fprintln(p.Out, p.paint(labelColors[label], fmt.Sprintf("%-8s", label)), text.Printable(line))
}

// Changes writes a line for each change, and its diff if it has one.
func (p Printer) Changes(changes []report.Change) {
	for _, change := range changes {
		p.Line(string(change.Verb), change.Object.String()+": "+change.Reason)
		p.Diff(change.Diff)
	}
}

// Diff writes a unified diff, indented and without its heading.
func (p Printer) Diff(diff string) {
	for line := range strings.Lines(diff) {
		if line == "--- live\n" || line == "+++ wanted\n" {
			continue
		}
		color := map[byte]string{'+': green, '-': red, '@': cyan}[line[0]]
		_, _ = fmt.Fprintln(p.Out, "   ", p.paint(color, text.Printable(strings.TrimSuffix(line, "\n"))))
	}
}

// Table writes rows in columns.
func (p Printer) Table(rows [][]string) {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = fmt.Fprint(columns, text.Printable(cell), "\t")
		}
		_, _ = fmt.Fprintln(columns)
	}
	_ = columns.Flush()
	for line := range strings.Lines(table.String()) {
		p.Text(strings.TrimRight(line, " \n"))
	}
}

// Problems writes a line for each.
func (p Printer) Problems(label string, problems []report.Problem) {
	for _, problem := range problems {
		p.Line(label, problem.String())
	}
}

// Left is the time until a moment, in whole seconds.
func Left(until, now time.Time) time.Duration { return max(0, until.Sub(now).Round(time.Second)) }

// DescribePause says what is paused, by whom, why and since when.
func DescribePause(pause report.Pause) string {
	if pause.Object.Name != "" {
		return pause.Object.String() + ": by its annotation addon-manager/paused"
	}
	text := fmt.Sprintf("%s: by %s since %s", cmp.Or(pause.Addon, "the whole set"), pause.By, pause.Since.Format(time.RFC3339))
	if pause.Reason != "" {
		text += ": " + pause.Reason
	}
	return text
}

// Findings writes everything that needs a person's eye.
func (p Printer) Findings(r report.Report, now time.Time) {
	p.problemsAndHolds(r, now)
	p.staleLines(r.Stale, now)
}

func subjectOf(hold report.Hold) string {
	if hold.Object.Name == "" {
		return cmp.Or(hold.Addon, "the whole set")
	}
	return hold.Object.String()
}

func (p Printer) problemsAndHolds(r report.Report, now time.Time) {
	p.Problems("warning", r.Warnings)
	p.Problems("failed", r.Failures)
	for _, pause := range r.Pauses {
		p.Line("paused", DescribePause(pause))
	}
	for _, addon := range r.Addons {
		if addon.State == report.Waiting {
			p.Line("waiting", addon.Name+": "+addon.Message)
			p.wayOut(addon.Command)
		}
		if !addon.RollbackAt.IsZero() {
			p.Line("waiting", fmt.Sprintf("%s: will be rolled back in %s, unless it becomes healthy or makes progress", addon.Name, Left(addon.RollbackAt, now)))
		}
	}
	for _, hold := range r.Holds {
		p.Line("held", subjectOf(hold)+": "+hold.Reason)
		p.wayOut(hold.Command)
	}
}

// ChangesByAddon writes a line for each addon, in place of its changes.
func (p Printer) ChangesByAddon(r report.Report) {
	parts := map[string]report.Report{}
	edit := func(addon string, change func(*report.Report)) {
		part := parts[addon]
		change(&part)
		parts[addon] = part
	}
	for _, a := range r.Addons {
		parts[a.Name] = report.Report{}
	}
	for _, c := range r.Changes {
		edit(c.Addon, func(part *report.Report) { part.Changes = append(part.Changes, c) })
	}
	for _, s := range r.Stale {
		edit(s.Addon, func(part *report.Report) { part.Stale = append(part.Stale, s) })
	}
	for _, f := range r.Failures {
		edit(f.Addon, func(part *report.Report) { part.Failures = append(part.Failures, f) })
	}
	var rows [][]string
	for _, addon := range slices.Sorted(maps.Keys(parts)) {
		rows = append(rows, []string{cmp.Or(addon, "(no addon)"), countChanges(parts[addon])})
	}
	p.Table(rows)
}

// countChanges counts by verb, and then what is left to see to.
func countChanges(r report.Report) string {
	verbs := map[report.Verb]int{}
	for _, change := range r.Changes {
		verbs[change.Verb]++
	}
	var parts []string
	for _, verb := range report.Verbs() {
		if verbs[verb] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", verbs[verb], verb))
		}
	}
	summary := "no changes"
	if len(parts) > 0 {
		summary = fmt.Sprintf("%s (%s)", text.Count(len(r.Changes), "change"), strings.Join(parts, ", "))
	}
	if len(r.Stale) > 0 {
		summary += fmt.Sprintf(", %d stale", len(r.Stale))
	}
	if len(r.Failures) > 0 {
		summary += fmt.Sprintf(", %d failed", len(r.Failures))
	}
	return summary
}

// Summary says in one line what changed, and how the addons stand.
func Summary(r report.Report) string {
	states := map[report.State]int{}
	for _, addon := range r.Addons {
		states[addon.State]++
	}
	var parts []string
	if others := len(r.Addons) - states[report.Released] - states[report.RolledBack]; others > 0 || len(r.Addons) == 0 {
		parts = append(parts, fmt.Sprintf("%d of %s healthy", states[report.Healthy], text.Count(others, "addon")))
	}
	if states[report.RolledBack] > 0 {
		parts = append(parts, text.Count(states[report.RolledBack], "addon")+" rolled back")
	}
	if states[report.Released] > 0 {
		parts = append(parts, text.Count(states[report.Released], "addon")+" released")
	}
	return countChanges(r) + "; " + strings.Join(parts, ", ")
}

// Status writes the table of a published report.
func (p Printer) Status(r report.Report, now time.Time) {
	p.leaderless(r.Leadership, now)
	rows := [][]string{{"ADDON", "STATE", "READY", "PODS", "MESSAGE"}}
	for _, a := range r.Addons {
		pods := "-"
		if a.Pods > 0 {
			pods = fmt.Sprintf("%d/%d", a.ReadyPods, a.Pods)
		}
		rows = append(rows, []string{a.Name, string(a.State), fmt.Sprintf("%d/%d", a.Ready, a.Objects), pods, a.Message})
	}
	p.Table(rows)
	p.Text("")
	p.masters(r.Leadership)
	p.problemsAndHolds(r, now)
	p.staleGroups(r.Stale, now)
	if r.Omitted > 0 {
		p.Text(fmt.Sprintf("%d more lines did not fit in the status; plan shows them all.", r.Omitted))
	}
	source := r.Directory
	if r.Revision != "" {
		source += " at revision " + r.Revision
	}
	p.Text(fmt.Sprintf("Set %s, from %s. Published by %s at %s (%s ago).", r.Set, source, r.Publisher, r.Time.Format(time.RFC3339), Left(now, r.Time)))
}
