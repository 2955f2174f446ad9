package plan

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// IsContainer reports whether deleting an object of the kind deletes others with it.
func IsContainer(kind object.Kind) bool { return kind == object.Namespace || kind == object.CRD }

// Occupants returns the contents that someone would miss.
func (c Contents) Occupants() []*object.Object {
	services := map[string]bool{}
	for _, o := range c.Objects {
		if o.Kind == object.Service {
			services[o.Name] = true
		}
	}
	occupants := slices.DeleteFunc(slices.Clone(c.Objects), func(o *object.Object) bool {
		return o.ControllerUID != "" || o.Deleting ||
			o.Kind == object.ServiceAccount && o.Name == "default" ||
			o.Kind == object.ConfigMap && o.Name == "kube-root-ca.crt" ||
			// Endpoints are their Service's child, with no owner reference to say so.
			o.Kind == object.Endpoints && (services[o.Name] || o.Labels["endpoints.kubernetes.io/managed-by"] != "" || o.LabelledSet() != "" && o.Set() == "")
	})
	slices.SortFunc(occupants, func(a, b *object.Object) int { return a.Compare(b.Key) })
	return occupants
}

func (p *planner) staleByUID() map[string]*stale {
	byUID := make(map[string]*stale, len(p.stale))
	for _, s := range p.stale {
		byUID[s.UID] = s
	}
	return byUID
}

// keepContainersInUse is the part of rule 5 that looks inside Namespaces and CRDs.
func (p *planner) keepContainersInUse() {
	byUID := p.staleByUID()
	for _, s := range p.stale {
		if s.candidate && IsContainer(s.Kind) {
			s.holdBy(report.RuleUnprotected, p.inUse(s, byUID))
			s.candidate = s.rule == 0
		}
	}
}

func (p *planner) inUse(s *stale, byUID map[string]*stale) string {
	for _, it := range p.items {
		if s.Contains(it.Key) {
			return fmt.Sprintf("kept: the manifest of %s needs it", it.Key)
		}
	}
	p.plan.Examine = append(p.plan.Examine, s.Object)
	contents, listed := p.Contents[s.Key]
	switch {
	case !listed:
		return "kept: its contents have not been listed"
	case contents.Fault != "":
		return "kept: its contents cannot be listed: " + contents.Fault
	}
	for _, o := range contents.Occupants() {
		if inner := byUID[o.UID]; inner == nil || !inner.candidate {
			return fmt.Sprintf("kept: it holds %s", o.Key)
		}
	}
	return ""
}

// keepContainersUntilEmpty passes a hold on any of the contents on to their container.
func (p *planner) keepContainersUntilEmpty() {
	byUID := p.staleByUID()
	for _, s := range p.stale {
		if !s.candidate || !IsContainer(s.Kind) {
			continue
		}
		for _, o := range p.Contents[s.Key].Occupants() {
			if inner := byUID[o.UID]; inner.rule != 0 && s.rule == 0 {
				s.holdBy(inner.rule, fmt.Sprintf("it holds %s, which is not pruned yet", o.Key))
				s.pruneAt = inner.pruneAt
			}
		}
	}
}
