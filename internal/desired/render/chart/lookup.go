package chart

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// lookups answers lookup during one render.
type lookups struct {
	*reader
	memory *memory.Memory
	// asked holds what was answered from the cluster, and not from the memory.
	asked sets.Set[Read]
	// onlyKnown is for a probe, which asks the cluster nothing new.
	onlyKnown bool
	// foundSecret is true once an answer had a Secret in it.
	foundSecret bool
}

func (l *lookups) lookup(apiVersion, kind, namespace, name string) (tree.Map, error) {
	if !l.hasCluster() {
		return tree.Map{}, nil
	}
	l.lookedUp = true
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	resource, served := l.Served.Find(gvk)
	switch {
	case !served && l.Served.GroupFailed(gvk.Group):
		return nil, l.failed(kind, &Failure{l.Served.WhyUnserved(gvk), Passing})
	case !served || resource.Namespaced && namespace == "" && name != "":
		return tree.Map{}, nil
	case !resource.Namespaced:
		namespace = ""
	}
	read := Read{resource, object.Key{Kind: resource.Kind, Namespace: namespace, Name: name}}
	_, isKnown := l.objects[read]
	if _, isRemembered := l.memory.Lookups[read.Key.ID()]; l.onlyKnown && !isKnown && !isRemembered && l.lists[read] == nil {
		return tree.Map{}, nil
	}
	if name == "" {
		items, err := l.list(read)
		l.asked.Insert(read)
		l.foundSecret = l.foundSecret || resource.Kind == object.Secret && len(items) > 0
		return tree.Clone(tree.Map{"apiVersion": apiVersion, "kind": kind + "List", "metadata": tree.Map{}, "items": items}), err
	}
	if err := l.needMemory(); err != nil {
		return nil, err
	}
	seen, remembered := l.memory.Lookups[read.Key.ID()]
	if !remembered {
		o, err := l.get(read)
		if err != nil {
			return nil, err
		}
		seen = shown(o)
		l.asked.Insert(read)
	}
	// Decoding gives a copy, with the same types of numbers whichever way it came.
	if seen == nil {
		return tree.Map{}, nil
	}
	l.foundSecret = l.foundSecret || resource.Kind == object.Secret
	return tree.Decode(tree.Encode(seen))
}

// settle moves into the memory the answers that the chart's own objects would change, and returns
// the fingerprints of the others.
func (l *lookups) settle(rendered []*manifest.Manifest) map[Read]string {
	reads := map[Read]string{}
	for read := range l.asked {
		o := l.objects[read]
		switch {
		case read.Key.Name == "":
			reads[read] = listFingerprint(l.lists[read])
		case l.followsFromCharts(o) || l.isAmong(read, rendered):
			if l.memory.Lookups == nil {
				l.memory.Lookups = map[string]tree.Map{}
			}
			l.memory.Lookups[read.Key.ID()] = shown(o)
		default:
			reads[read] = Fingerprint(o)
		}
	}
	return reads
}

func (r *reader) isAmong(read Read, rendered []*manifest.Manifest) bool {
	return slices.ContainsFunc(rendered, func(m *manifest.Manifest) bool {
		return m.Kind == read.Key.Kind && m.Name == read.Key.Name && (!read.Resource.Namespaced || cmp.Or(m.Namespace, r.Release.Namespace) == read.Key.Namespace)
	})
}

// foundOwn reports whether a lookup found one of the objects that the chart renders.
func (r *reader) foundOwn(rendered []*manifest.Manifest) bool {
	for read, o := range r.objects {
		if o != nil && r.isAmong(read, rendered) {
			return true
		}
	}
	return false
}
