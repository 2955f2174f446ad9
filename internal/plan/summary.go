package plan

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/pkg/report"
)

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

func (p *planner) summarise() {
	dir := p.Desired.Directory
	for _, problem := range dir.Problems {
		p.fail(ProblemAt(problem, object.Key{}), false)
	}
	if len(dir.Problems) == 0 && p.isEmpty() {
		p.fail(report.Problem{Message: p.incomplete()}, false)
	}
	for _, kind := range slices.SortedFunc(maps.Keys(p.UnreadKinds), func(a, b object.Kind) int { return strings.Compare(a.String(), b.String()) }) {
		p.fail(report.Problem{Message: fmt.Sprintf("cannot list %s: %v", kind, p.UnreadKinds[kind])}, true)
	}
	if p.LedgerFault != "" {
		p.fail(report.Problem{Message: "nothing is pruned while " + p.LedgerFault}, false)
	}
	for _, blank := range dir.Blank {
		p.warn(manifest.Problem{Origin: blank, Message: "the file is blank; whatever came from it is kept until it is filled or removed"}, object.Key{})
	}
	p.plan.Report.Pauses = Pauses(p.Ledger)
	p.plan.Report.Addons = make([]report.Addon, 0, len(p.addons))
	for _, a := range p.addons {
		p.plan.Report.Addons = append(p.plan.Report.Addons, p.summariseAddon(a))
	}
	slices.SortFunc(p.plan.Report.Addons, func(a, b report.Addon) int { return strings.Compare(a.Name, b.Name) })
	for _, s := range p.stale {
		p.summariseStale(s)
	}
}

func (p *planner) warn(problem manifest.Problem, key object.Key) {
	p.plan.Report.Warnings = append(p.plan.Report.Warnings, ProblemAt(problem, key))
}

// addonLine keeps the first message of each state, and then picks the state that matters most.
type addonLine struct {
	report.Addon
	states []report.Addon
}

func (l *addonLine) note(state report.State, message string) {
	if !slices.ContainsFunc(l.states, func(s report.Addon) bool { return s.State == state }) {
		l.states = append(l.states, report.Addon{State: state, Message: message})
	}
}

func (p *planner) summariseAddon(a *addon) report.Addon {
	line := addonLine{Addon: report.Addon{Name: a.Name, State: report.Healthy, Objects: len(a.items)}}
	if a.released {
		line.State, line.Message = report.Released, "given up until its files change"
		return line.Addon
	}
	if a.paused {
		line.note(report.Paused, "")
	}
	if a.Unreadable {
		line.note(report.Failed, "a file cannot be read")
	}
	if a.Fault != nil {
		p.fail(ProblemAt(*a.Fault, object.Key{}), false)
		line.note(report.Failed, a.Fault.Message)
	}
	if a.waiting != "" {
		line.note(report.Waiting, a.waiting)
		line.Command = p.approveCommand(a.Name)
		p.plan.Unaccepted = true
	}
	for _, it := range a.items {
		p.summariseItem(it, &line)
	}
	if len(a.items) > 0 && !slices.ContainsFunc(a.items, func(it *item) bool { return it.Skipped == "" }) {
		line.note(report.Skipped, a.items[0].Skipped)
	}
	if len(line.states) > 0 {
		first := slices.MinFunc(line.states, func(a, b report.Addon) int {
			return slices.Index(report.States(), a.State) - slices.Index(report.States(), b.State)
		})
		line.State, line.Message = first.State, first.Message
	}
	return line.Addon
}

func (p *planner) summariseItem(it *item, line *addonLine) {
	if it.action != nil {
		p.plan.Actions = append(p.plan.Actions, it.action)
	}
	if it.works() {
		line.Ready++
	}
	line.Pods, line.ReadyPods = line.Pods+it.health.Wanted, line.ReadyPods+it.health.Ready
	if it.paused {
		p.plan.Report.Pauses = append(p.plan.Report.Pauses, report.Pause{Addon: it.From.Addon, Object: it.Key.Ref()})
	}
	if len(it.dropped) > 0 {
		message := "the server dropped " + listSome(it.dropped) + "; it is applied once the server takes it"
		p.warn(manifest.Problem{Origin: it.From, Message: message}, it.Key)
		line.note(report.Healthy, it.Key.String()+": "+message)
	}
	handsOff := it.paused || it.addon.paused
	switch {
	case it.Skipped != "":
		p.warn(manifest.Problem{Origin: it.From, Message: it.Skipped}, it.Key)
	case it.failure != nil:
		p.fail(ProblemAt(*it.failure, it.Key), it.passing)
		p.plan.Unaccepted = p.plan.Unaccepted || it.retried
		line.note(report.Failed, it.Key.String()+": "+it.failure.Message)
	case it.works():
		if it.health.Message != "" {
			line.note(report.Healthy, it.Key.String()+": "+it.health.Message)
		}
	default:
		why, coming := it.health.Message, it.action != nil || it.live != nil && !it.health.Healthy
		if it.action != nil && !it.current || it.live == nil {
			why = "not applied yet"
		}
		if why = cmp.Or(why, "not at its manifest's version"); !it.paused || !it.health.Healthy {
			line.note(report.Unhealthy, it.Key.String()+": "+why)
		}
		if coming && !handsOff {
			p.wait(report.Wait{Addon: it.From.Addon, Object: it.Key.Ref(), For: why})
			p.plan.Unaccepted = p.plan.Unaccepted || !it.current
		}
	}
}

func (p *planner) summariseStale(s *stale) {
	line := report.Stale{Object: s.Key.Ref(), Addon: s.addon, Rule: s.rule, Reason: s.reason, PruneAt: s.pruneAt}
	const shown = 5
	for _, next := range s.successors[:min(len(s.successors), shown)] {
		line.Successors = append(line.Successors, next.Key.Ref())
	}
	switch {
	case s.Deleting:
		if line.Reason = beingDeleted(s.Object); s.rule == 0 {
			p.wait(report.Wait{Addon: s.addon, Object: line.Object, For: line.Reason})
		}
	case !p.Prune:
		line.Reason = cmp.Or(s.reason, "it would be pruned, but for --prune=false")
	case s.rule == 0:
		line.Reason = "to be pruned now"
	case s.rule == report.RuleGrace:
		p.wait(report.Wait{Addon: s.addon, Object: line.Object, For: "its grace", Until: s.pruneAt})
		if s.unready != "" {
			line.Reason += "; " + s.unready
		}
	case s.rule == report.RuleComplete || s.rule > report.RuleGrace:
		p.plan.Held = true
	}
	if p.Prune && s.rule >= report.RuleGrace {
		line.Command = p.approveCommand(s.addon)
	}
	p.plan.Report.Stale = append(p.plan.Report.Stale, line)
}

func (p *planner) approveCommand(addon string) string {
	switch {
	case addon == "":
		return "addon-manager approve" + p.CommandFlags
	case strings.HasPrefix(addon, "-"):
		return fmt.Sprintf("addon-manager approve%s -- %s", p.CommandFlags, shellWord(addon))
	}
	return "addon-manager approve " + shellWord(addon) + p.CommandFlags
}

var plainWord = regexp.MustCompile(`^[\w.@:+-]+$`)

// shellWord quotes a file's name, which may hold anything, for a command that a person will paste.
func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
