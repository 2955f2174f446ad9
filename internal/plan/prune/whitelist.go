package prune

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// DefaultKinds are pruned unless the whitelist says otherwise. Older installers made them
// with no last-applied annotation.
var DefaultKinds = []object.Kind{object.ReplicationController, object.Deployment, object.DaemonSet}

// UpstreamKinds is kube-addon-manager's whitelist.
var UpstreamKinds = append([]object.Kind{
	object.ConfigMap, object.Endpoints, object.Namespace, object.PersistentVolumeClaim, object.PersistentVolume,
	object.Pod, object.Secret, object.Service, object.Job, object.CronJob, object.ReplicaSet, object.StatefulSet,
	{Group: "networking.k8s.io", Kind: "Ingress"},
}, DefaultKinds...)

// whitelisted is rule 3.
func whitelisted(w *model.World, s *Stale) Obstacle {
	// No approval would prune the Namespace that an Addon document made, so rule 5 is the one to name.
	madeForAddon := s.Kind == object.Namespace && s.Mode() == object.EnsureExists
	if w.Whitelists(s.Object.Addon(), s.Kind) || s.lifted(report.HoldLeftBehind) || madeForAddon {
		return Obstacle{}
	}
	return liftable(report.HoldLeftBehind, report.CauseLeftBehind, fmt.Sprintf("left behind: %s is not on --prune-whitelist", s.Kind.Kind))
}

// ResolveWhitelist turns checked entries into kinds. applied lists the kinds that "all" stands for.
func ResolveWhitelist(entries []string, served *catalog.Catalog, applied []object.Kind) (kinds sets.Set[object.Kind], warnings []string) {
	kinds = sets.New[object.Kind]()
	for _, entry := range entries {
		var meant []object.Kind
		switch entry {
		case "upstream":
			meant = UpstreamKinds
		case "all":
			meant = slices.DeleteFunc(slices.Clone(applied), object.HoldsData)
		default:
			if meant = kindsMeant(entry, served); len(meant) == 0 {
				warnings = append(warnings, fmt.Sprintf("the whitelist names %s, which the server does not serve", entry))
			} else if len(meant) > 1 {
				warnings = append(warnings, fmt.Sprintf("the whitelist entry %s is left out, since it may mean %s or %s", entry, meant[0], meant[1]))
				meant = nil
			}
		}
		kinds.Insert(meant...)
	}
	slices.Sort(warnings)
	return kinds, slices.Compact(warnings)
}

func kindsMeant(entry string, served *catalog.Catalog) []object.Kind {
	group, name, anyGroup := manifest.SplitWhitelistEntry(entry)
	if group == "core" {
		group = ""
	}
	var meant []object.Kind
	for _, r := range served.Named(name) {
		if anyGroup || object.Current(object.Kind{Group: group, Kind: r.Kind.Kind}) == r.Kind {
			meant = append(meant, r.Kind)
		}
	}
	// A bare "Service" is Kubernetes' own, whatever CRDs share the name.
	if i := slices.IndexFunc(meant, func(k object.Kind) bool {
		return catalog.IsBuiltInGroup(k.Group) && !strings.HasPrefix(k.Group, "events.")
	}); i >= 0 {
		return meant[i : i+1]
	}
	return meant
}
