package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// This file holds the prune rules, in the manual's order. Each returns why it keeps an
// object, or "".

const (
	// massFloor is the number of deletions that is never a mass deletion.
	massFloor = 3
	// maxClocks keeps the ledger within a ConfigMap's size. Further objects wait their turn.
	maxClocks = 3000
)

// stale is a live object that the set owns and no manifest names.
type stale struct {
	*object.Object
	// addon is the object's own or, if it is inherited, its first successor's.
	addon      string
	successors []*item

	// rule is the first that holds it, or 0.
	rule   int
	reason string
	// candidate is true when it passes rules 1 to 5.
	candidate bool
	clock     ledger.Stale
	// unready is rule 7's answer, which other objects' holds depend on even during the grace.
	unready string
	pruneAt time.Time
}

func (s *stale) holdBy(rule int, reason string) {
	if s.rule == 0 && reason != "" {
		s.rule, s.reason = rule, reason
	}
}

// findStale applies rules 2 and 4, which decide what is stale at all.
func (p *planner) findStale() {
	unnamed := len(p.Live)
	for _, it := range p.items {
		if it.live != nil {
			unnamed--
		}
	}
	if unnamed == 0 {
		return
	}
	for key, o := range p.Live {
		if !p.Desired.Names(key) && p.owns(o) {
			p.stale = append(p.stale, &stale{Object: o, addon: o.Addon()})
		}
	}
	slices.SortFunc(p.stale, func(a, b *stale) int { return a.Compare(b.Key) })
}

func (p *planner) applyPruneRules() {
	if len(p.stale) == 0 {
		return
	}
	incomplete := p.incomplete()
	for _, s := range p.stale {
		s.holdBy(report.RuleComplete, incomplete)
		s.holdBy(report.RuleComplete, p.doubtfulFile(s))
		s.holdBy(report.RuleWhitelist, p.offWhitelist(s))
		s.holdBy(report.RuleOwned, p.guardedInheritance(s))
		s.holdBy(report.RuleUnprotected, p.protection(s))
		s.candidate = s.rule == 0 && !s.Deleting
	}
	p.keepContainersInUse()
	p.startClocks()
	p.judgeSuccessors()
	mass := p.massDeletion()
	for _, s := range p.stale {
		if !s.candidate || s.clock.Approved {
			continue
		}
		s.holdBy(report.RuleGrace, p.inGrace(s))
		s.holdBy(report.RuleSuccessors, s.unready)
		if len(s.successors) == 0 {
			s.holdBy(report.RuleMassDeletion, mass)
			if s.rule == report.RuleGrace && mass != "" {
				s.reason += "; then held as a mass deletion"
			}
		}
	}
	p.keepContainersUntilEmpty()
	p.pruneWhatIsLeft()
}

// Rule 1: the directory was read whole.
func (p *planner) incomplete() string {
	switch problems := p.Desired.Directory.Problems; {
	case len(problems) > 0:
		return fmt.Sprintf("the directory was not read whole: see %s", problems[0].Origin)
	case p.isEmpty():
		return "the directory names no object; pass --allow-empty if that is meant"
	}
	return p.LedgerFault
}

func (p *planner) isEmpty() bool {
	return !p.AllowEmpty && !slices.ContainsFunc(p.items, func(it *item) bool { return it.From.Addon != object.AdmissionAddon })
}

// Rule 1, for one file.
func (p *planner) doubtfulFile(s *stale) string {
	if why := p.Desired.IncompleteFiles[s.Source()]; why != "" {
		return fmt.Sprintf("it came from %s, which %s", s.Source(), why)
	}
	return ""
}

// Rule 2, that no manifest names it, is manifest.Desired.Names.

// Rule 3: its kind is on the whitelist.
func (p *planner) offWhitelist(s *stale) string {
	if p.Whitelist[s.Kind] {
		return ""
	}
	return fmt.Sprintf("left behind: %s is not on --prune-whitelist", s.Kind.Kind)
}

// Rule 4: the set owns it.
func (p *planner) owns(o *object.Object) bool {
	switch {
	case p.released[o.UID]:
		return false
	case o.Set() != "":
		_, given := p.plan.Ledger.Released[o.Addon()]
		return o.Set() == p.Set && !given
	}
	return p.Set == object.DefaultSet && p.PruneInherited && Inheritable(o, p.Desired.Namespaces)
}

// Inheritable reports whether the default set may take an unmarked object for its own.
// namespaces holds those that the directory uses.
func Inheritable(o *object.Object, namespaces map[string]bool) bool {
	// Marks that do not name the object were copied from its parent, with the mode label.
	if o.LabelledSet() != "" || o.Annotations[object.ObjectMark] != "" || o.Mode() != object.Reconcile {
		return false
	}
	if o.Namespace != "" && o.Namespace != "kube-system" && !namespaces[o.Namespace] {
		return false
	}
	return slices.Contains(DefaultKinds, o.Kind) || o.AppliedToItself()
}

// Rule 4, for a directory that may be a slip at a laptop.
func (p *planner) guardedInheritance(s *stale) string {
	if p.Ledger.Guarded && s.Set() == "" && len(s.successors) == 0 {
		return "it is inherited and has no successor; pass --set=default if this directory holds all of the cluster's addons"
	}
	return ""
}

// Rule 5: nothing protects it. The contents of Namespaces and CRDs are in containers.go.
func (p *planner) protection(s *stale) string {
	_, paused := p.Ledger.PauseOf(s.addon)
	switch mode := s.Mode(); {
	case paused || s.Paused():
		return "kept: it is paused"
	case mode != object.Reconcile && mode != object.NoMode:
		return fmt.Sprintf("kept: its mode is %s", mode)
	case s.Addon() == object.AdmissionAddon:
		return "kept: admission controls are never pruned"
	case s.Incoming():
		return "kept: another set handed it in, and no manifest has named it yet"
	}
	if why := Protection(s.Object); why != "" {
		return "kept: " + why
	}
	return ""
}

// Rule 6: it has been stale for the grace.
func (p *planner) inGrace(s *stale) string {
	switch end := s.clock.Since.Add(p.Grace); {
	case !p.Prune:
		return ""
	case s.clock.Since.IsZero():
		s.pruneAt = p.Now.Add(p.Grace)
		return "its grace starts when fewer objects are stale"
	case p.Now.Before(end):
		s.pruneAt = end
		p.requeueAt(end)
		return "in its grace"
	}
	return ""
}

func (p *planner) startClocks() {
	running := 0
	for _, s := range p.stale {
		// While rule 1 holds, it is not known whether the object is stale: its clock is left as it is.
		if clock, found := p.Ledger.Stale[s.UID]; found && p.Prune && (s.candidate || s.rule == report.RuleComplete) {
			s.clock = clock
			running++
		}
	}
	for _, s := range p.stale {
		if !s.candidate || !p.Prune || s.clock.Since.IsZero() && running >= maxClocks {
			continue
		}
		if s.clock.Since.IsZero() {
			running++
		}
		// A clock in the future was set by a wrong clock, and might never run out.
		if s.clock.Since.IsZero() || s.clock.Since.After(p.Now) {
			s.clock.Since = p.Now.UTC()
		}
		successors := digestOf(s.successors)
		s.clock.Approved = s.clock.Approved && s.clock.Successors == successors
		s.clock.Object, s.clock.Addon, s.clock.Successors = s.ID(), s.addon, successors
	}
}

// Rule 7: its successors are healthy. They are found in successors.go.
func (p *planner) judgeSuccessors() {
	var held []*stale
	for _, s := range p.stale {
		if !s.candidate || s.clock.Approved {
			continue
		}
		if s.unready = unreadySuccessor(s); s.unready != "" && object.IsWorkload(s.Kind) {
			held = append(held, s)
		}
	}
	for i := 0; i < len(held); i++ {
		for _, s := range p.companions(held[i]) {
			if s.candidate && !s.clock.Approved && s.unready == "" {
				if s.unready = fmt.Sprintf("%s needs it, and waits for its successor", held[i].Key); object.IsWorkload(s.Kind) {
					held = append(held, s)
				}
			}
		}
	}
}

// Rule 8: it is not a mass deletion.
func (p *planner) massDeletion() string {
	orphans, whitelisted := 0, 0
	for _, s := range p.stale {
		if s.candidate && len(s.successors) == 0 {
			orphans++
		}
	}
	if orphans == 0 || p.LimitPercent >= 100 {
		return ""
	}
	for _, o := range p.Live {
		if p.Whitelist[o.Kind] && !o.Deleting && o.ControllerUID == "" && p.owns(o) {
			whitelisted++
		}
	}
	if orphans > massFloor && orphans*100 > p.LimitPercent*whitelisted {
		return fmt.Sprintf("a mass deletion: %d of %d objects would go with no successor, more than --prune-limit (%d%%)", orphans, whitelisted, p.LimitPercent)
	}
	for kind := range p.UnreadKinds {
		if p.Whitelist[kind] {
			return "a list failed, so a mass deletion cannot be ruled out"
		}
	}
	return ""
}

func (p *planner) pruneWhatIsLeft() {
	for _, s := range p.stale {
		if !s.candidate || s.rule != 0 || !p.Prune {
			continue
		}
		reason := "no manifest names it"
		switch {
		case s.clock.Approved:
			reason += "; approved"
		case len(s.successors) > 0:
			reason = "replaced by " + listSome(names(s.successors))
		}
		action := p.act(Prune, report.Prune, s.Object, s.addon, reason)
		for _, next := range s.successors {
			if next.live != nil {
				action.Confirm = append(action.Confirm, next.Key)
			}
		}
	}
}
