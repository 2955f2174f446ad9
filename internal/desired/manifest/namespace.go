package manifest

import (
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// addNamespaces gives an entry to each Namespace that an Addon document names and no manifest does.
// It goes to the first such addon of the rollout, and counts in no digest, since others may share it.
func (b *Binder) addNamespaces(d *Desired) {
	implied := map[impliedNamespace]*Entry{}
	for _, addon := range d.Addons {
		document := d.Directory.Documents[addon.Name]
		if document == nil || document.Namespace == "" || addon.Unreadable && len(addon.Entries) == 0 {
			continue
		}
		if d.ByKey[object.Key{Kind: object.Namespace, Name: document.Namespace}] != nil {
			continue
		}
		wanted := impliedNamespace{document.Namespace, document.From}
		entry := b.implied[wanted]
		if entry == nil {
			entry = b.bind(wanted.manifest(), nil, nil)
		}
		implied[wanted] = entry
		d.add(entry)
		addon.Entries = slices.Concat([]*Entry{entry}, addon.Entries)
		if !slices.Contains(d.Kinds, object.Namespace) {
			d.Kinds = append(d.Kinds, object.Namespace)
		}
	}
	b.implied = implied
}

type impliedNamespace struct {
	name string
	from Origin
}

func (n impliedNamespace) manifest() *Manifest {
	// The name has been checked.
	m, _ := newManifest(tree.Map{
		"apiVersion": "v1", "kind": object.Namespace.Kind,
		"metadata": tree.Map{"name": n.name, "labels": tree.Map{object.ModeLabel: string(object.EnsureExists)}},
	}, n.from)
	return m
}
