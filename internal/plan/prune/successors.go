package prune

import (
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

// successorIndex finds the workloads that take an object's place.
type successorIndex struct {
	// byTie indexes the workloads by each thing that can tie them to a predecessor.
	byTie     map[string][]*model.Item
	withPorts []*model.Item
}

func indexSuccessors(desired *manifest.Desired, items model.Items) successorIndex {
	index := successorIndex{byTie: map[string][]*model.Item{}}
	for _, it := range items.All {
		// A pod template under an unserved kind is most likely a misspelt workload.
		if it.Workload == nil || !object.IsWorkload(it.Kind) && (!it.Unserved || desired.Defined[it.Kind] != nil) {
			continue
		}
		ties := append(it.Apps(), addonTie(it.From.Addon))
		for _, replaced := range it.List(object.ReplacesAnnotation) {
			kind, rest, _ := strings.Cut(replaced, "/")
			if namespace, name, qualified := strings.Cut(rest, "/"); qualified {
				ties = append(ties, objectTie(kind, namespace, name))
			} else {
				ties = append(ties, objectTie(kind, it.Namespace, rest), objectTie(kind, "", rest))
			}
		}
		for _, tie := range ties {
			index.byTie[tie] = append(index.byTie[tie], it)
		}
		if len(it.Workload.HostPorts) > 0 {
			index.withPorts = append(index.withPorts, it)
		}
	}
	return index
}

func addonTie(addon string) string { return "addon " + addon }

func objectTie(kind, namespace, name string) string {
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	return "object " + kind + "/" + namespace + "/" + name
}

// of returns an object's successors in a fixed order.
func (index successorIndex) of(o *object.Object) []*model.Item {
	var found []*model.Item
	for _, tie := range append(o.Apps(), addonTie(o.Addon()), objectTie(o.Kind.Kind, o.Namespace, o.Name)) {
		found = append(found, index.byTie[tie]...)
	}
	for _, it := range index.withPorts {
		if _, shared := it.Workload.SharedHostPort(o.Workload); shared {
			found = append(found, it)
		}
	}
	slices.SortFunc(found, func(a, b *model.Item) int { return a.Compare(b.Key) })
	return slices.Compact(found)
}
