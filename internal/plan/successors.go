package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
)

// Successors finds the workloads that take an object's place.
type Successors struct {
	// byTie indexes the workloads by each thing that can tie them to a predecessor.
	byTie     map[string][]*manifest.Entry
	withPorts []*manifest.Entry
}

// IndexSuccessors indexes a directory's workloads.
func IndexSuccessors(desired *manifest.Desired) Successors {
	index := Successors{byTie: map[string][]*manifest.Entry{}}
	for _, e := range desired.Entries {
		// A pod template under an unserved kind is most likely a misspelt workload.
		if e.Workload == nil || !object.IsWorkload(e.Kind) && (!e.Unserved || desired.Defined[e.Kind] != nil) {
			continue
		}
		ties := append(e.Apps(), addonTie(e.From.Addon))
		for _, replaced := range e.List(object.ReplacesAnnotation) {
			kind, rest, _ := strings.Cut(replaced, "/")
			if namespace, name, qualified := strings.Cut(rest, "/"); qualified {
				ties = append(ties, objectTie(kind, namespace, name))
			} else {
				ties = append(ties, objectTie(kind, e.Namespace, rest), objectTie(kind, "", rest))
			}
		}
		for _, tie := range ties {
			index.byTie[tie] = append(index.byTie[tie], e)
		}
		if len(e.Workload.HostPorts) > 0 {
			index.withPorts = append(index.withPorts, e)
		}
	}
	return index
}

func addonTie(addon string) string { return "addon " + addon }

func objectTie(kind, namespace, name string) string {
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	return "object " + kind + "/" + namespace + "/" + name
}

// Of returns the successors of an object that was applied for an addon, in a fixed order.
func (index Successors) Of(o *object.Object, addon string) []*manifest.Entry {
	var found []*manifest.Entry
	for _, tie := range append(o.Apps(), addonTie(addon), objectTie(o.Kind.Kind, o.Namespace, o.Name)) {
		found = append(found, index.byTie[tie]...)
	}
	for _, e := range index.withPorts {
		if _, shared := e.Workload.SharedHostPort(o.Workload); shared {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, func(a, b *manifest.Entry) int { return a.Compare(b.Key) })
	return slices.Compact(found)
}

func (p *planner) findSuccessors() {
	if len(p.stale) == 0 {
		return
	}
	index := IndexSuccessors(p.Desired)
	itemOf := make(map[*manifest.Entry]*item, len(p.items))
	for _, it := range p.items {
		itemOf[it.Entry] = it
	}
	for _, s := range p.stale {
		for _, e := range index.Of(s.Object, s.Addon()) {
			next := itemOf[e]
			s.successors = append(s.successors, next)
			if s.addon == "" {
				s.addon = e.From.Addon
			}
			if p.Whitelist[s.Kind] && object.IsWorkload(s.Kind) && !s.Deleting {
				next.addon.predecessors = append(next.addon.predecessors, s)
			}
		}
	}
}

// unreadySuccessor is rule 7 for one object.
func unreadySuccessor(s *stale) string {
	anyServes := slices.ContainsFunc(s.successors, func(next *item) bool { return next.health.Ready > 0 })
	for _, next := range s.successors {
		var why string
		switch {
		case next.addon.released:
			why = "was released"
		case next.Skipped != "":
			why = "is " + next.Skipped
		case next.failure != nil:
			why = "failed: " + next.failure.Message
		case next.addon.waiting != "" && !next.current:
			why = "waits its turn"
		case !next.current:
			why = "is not at its manifest's version yet"
		case !next.health.Healthy:
			why = "is not healthy: " + next.health.Message + blockedByOld(s, next)
		case s.Health.Ready > 0 && next.health.Ready == 0 && (!runsToAnEnd(next.Kind) || !anyServes):
			why = "has no Ready pod"
		default:
			continue
		}
		return fmt.Sprintf("its successor %s %s", next.Key, why)
	}
	return ""
}

// runsToAnEnd is true for a workload that has no Ready pod when all is well.
func runsToAnEnd(kind object.Kind) bool { return kind == object.Job || kind == object.CronJob }

// blockedByOld warns when the two versions may be unable to run side by side.
func blockedByOld(s *stale, next *item) string {
	if s.Workload == nil || s.Health.Ready == 0 {
		return ""
	}
	var cause string
	old, successor := s.Workload, next.Workload
	port, shared := old.SharedHostPort(successor)
	switch {
	case shared && s.Kind == object.DaemonSet && next.Kind == object.DaemonSet:
		return ""
	case shared:
		cause = "host port " + port.String()
	case old.HostNetwork && successor.HostNetwork:
		cause = "an undeclared host port"
	case slices.ContainsFunc(old.Uses, func(used object.Key) bool {
		return used.Kind == object.PersistentVolumeClaim && slices.Contains(successor.Uses, used)
	}):
		cause = "a shared volume claim"
	case old.AntiAffinity || successor.AntiAffinity:
		cause = "anti-affinity"
	default:
		return ""
	}
	return fmt.Sprintf("; the old version may be what blocks it (%s), so both are kept", cause)
}

// companions returns the stale objects that a held workload needs to go on working.
func (p *planner) companions(held *stale) []*stale {
	needed := map[object.Key]bool{held.Workload.ServiceAccount: true}
	for _, used := range held.Workload.Uses {
		needed[used] = true
	}
	for _, s := range p.stale {
		if slices.Contains(s.Subjects, held.Workload.ServiceAccount) {
			needed[s.Key], needed[s.Target] = true, true
		}
	}
	var companions []*stale
	for _, s := range p.stale {
		if needed[s.Key] || held.Addon() != "" && s.Addon() == held.Addon() {
			companions = append(companions, s)
		}
	}
	return companions
}

func names(items []*item) []string {
	list := make([]string, len(items))
	for i, it := range items {
		list[i] = it.Key.String()
	}
	return list
}

func digestOf(items []*item) string {
	if len(items) == 0 {
		return ""
	}
	digests := make([]string, len(items))
	for i, it := range items {
		digests[i] = it.Digest
	}
	return object.Digest(digests...)
}
