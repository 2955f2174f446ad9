package prune

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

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

var whitelistEntry = regexp.MustCompile(`^(?:([a-z0-9.-]*)/v\w+/(\w+)|(\w+)(?:\.([a-z0-9.-]+))?)$`)

// whitelisted is rule 3.
func whitelisted(w *model.World, s *Stale) Hold {
	if w.Whitelisted.Has(s.Kind) || s.lifted(report.HoldLeftBehind) {
		return Hold{}
	}
	return liftable(report.HoldLeftBehind, report.CauseLeftBehind, fmt.Sprintf("left behind: %s is not on --prune-whitelist", s.Kind.Kind))
}

// CheckWhitelist reports an entry that has none of the known forms.
func CheckWhitelist(entries []string) error {
	for _, entry := range entries {
		if !whitelistEntry.MatchString(entry) {
			return fmt.Errorf("whitelist entry %q is not Kind, Kind.group, group/version/Kind, upstream or all", entry)
		}
	}
	return nil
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
	parts := whitelistEntry.FindStringSubmatch(entry)
	group, name := parts[1]+parts[4], parts[2]+parts[3]
	anyGroup := parts[3] != "" && group == ""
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
