package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
)

// Protection says what on the object itself keeps it from being deleted, or "".
func Protection(o *object.Object) string {
	if o.ControllerUID != "" {
		return "a controller owns it"
	}
	if annotation := o.KeptBy(); annotation != "" {
		return "it has the annotation " + annotation
	}
	for _, section := range []string{"labels", "annotations"} {
		values := o.Labels
		if section == "annotations" {
			values = o.Annotations
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if isClaim(key) && !diff.PutThere(o, section, key) {
				return fmt.Sprintf("another tool claims it (%s)", key)
			}
		}
	}
	return ""
}

func isClaim(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	switch domain {
	case "meta.helm.sh", "kapp.k14s.io", "objectset.rio.cattle.io":
		return true
	}
	return key == "app.kubernetes.io/managed-by" || key == "argocd.argoproj.io/tracking-id" || strings.HasSuffix(domain, ".toolkit.fluxcd.io")
}
