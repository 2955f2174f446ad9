package plan

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// DefaultNamespace returns the namespace for manifests that name none. A set keeps the one that it
// has, so that a change of context moves nothing. bind returns the desired objects for a namespace.
func DefaultNamespace(options model.Options, l ledger.Ledger, bind func(namespace string) *manifest.Desired) string {
	switch {
	case !options.KeepNamespace:
		return options.Namespace
	case l.Namespace != "":
		return l.Namespace
	case len(l.Addons) == 0 || bind(options.Namespace).DefaultNamespace == "":
		return options.Namespace
	}
	// The first release did not record it, but an addon's digest depends on it.
	best, most := options.Namespace, -1
	for _, namespace := range slices.Concat([]string{options.Namespace}, l.Namespaces) {
		unchanged := 0
		for _, addon := range bind(namespace).Addons {
			if record := l.Addons[addon.Name]; addon.HasDigest(record.Digest) || addon.HasDigest(record.Pending) {
				unchanged++
			}
		}
		if unchanged > most {
			best, most = namespace, unchanged
		}
		if unchanged == len(l.Addons) {
			break
		}
	}
	return best
}

// NamespaceWarnings says so when the set's namespace is used in place of the one that was suggested.
func NamespaceWarnings(options model.Options, desired *manifest.Desired) []string {
	if desired.DefaultNamespace == "" || desired.DefaultNamespace == options.Namespace {
		return nil
	}
	return []string{fmt.Sprintf("manifests that name no namespace stay in %s, though the context's is %s; to move them, pass --namespace=%[2]s",
		desired.DefaultNamespace, options.Namespace)}
}
