package plan

import (
	"cmp"
	"fmt"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan/migrate"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// DefaultNamespace returns the namespace for manifests that name none. A set keeps the one that it
// has, so that a change of context moves nothing. bind returns the desired objects for a namespace.
func DefaultNamespace(options model.Options, l ledger.Ledger, bind func(namespace string) *manifest.Desired) string {
	if !options.KeepNamespace {
		return options.Namespace
	}
	return cmp.Or(migrate.Namespace(l, options.Namespace, bind), options.Namespace)
}

// NamespaceWarnings says so when the set's namespace is used in place of the one that was suggested.
func NamespaceWarnings(options model.Options, desired *manifest.Desired) []string {
	if desired.DefaultNamespace == "" || desired.DefaultNamespace == options.Namespace {
		return nil
	}
	return []string{fmt.Sprintf("manifests that name no namespace stay in %s, though the context's is %s; to move them, pass --namespace=%[2]s",
		desired.DefaultNamespace, options.Namespace)}
}
