package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// memories returns the addon of each chart memory that the set has, and the IDs of those that are
// no longer needed: no chart has the release, and nothing is left that may hold what it generated.
func memories(w *model.World) (addons map[string]string, unneeded []string) {
	addons = maps.Clone(w.Ledger.Memories)
	wanted := sets.New[string]()
	for _, addon := range w.Desired.Addons {
		if addon.Release == nil {
			continue
		}
		id := memory.ID(addon.Release.Namespace, addon.Release.Name)
		wanted.Insert(id)
		if chart := w.Desired.Directory.Charts[addon.Name]; chart != nil && chart.Remembers {
			if addons == nil {
				addons = map[string]string{}
			}
			addons[id] = addon.Name
		}
	}
	if len(addons) == 0 || !w.Prune || prune.SawOnlyPart(w) || w.Ledger.Fault() != nil {
		return addons, nil
	}
	for _, id := range slices.Sorted(maps.Keys(addons)) {
		if addon := addons[id]; !wanted.Has(id) && !w.Paused(addon) && !w.Released(addon) && !hasLeftovers(w, addon) {
			unneeded = append(unneeded, id)
		}
	}
	return addons, unneeded
}

// hasLeftovers does not count Namespaces and CRDs, which often stay for good.
func hasLeftovers(w *model.World, addon string) bool {
	for key, o := range w.Live {
		if o.Set() == w.Set && o.Addon() == addon && !object.IsContainer(key.Kind) && !w.Desired.Names(key) {
			return true
		}
	}
	return false
}

// chartWarnings names the generated certificates that are due, after the directory's own warnings.
func chartWarnings(w *model.World) (warnings []report.Problem) {
	dir := w.Desired.Directory
	for _, warning := range dir.Warnings {
		warnings = append(warnings, ProblemAt(warning, object.Key{}))
	}
	for _, addon := range slices.Sorted(maps.Keys(dir.Charts)) {
		for _, certificate := range dir.Charts[addon].Certificates {
			if !certificate.Due(w.Now) || w.Released(addon) {
				continue
			}
			verb := "expires"
			if certificate.NotAfter.Before(w.Now) {
				verb = "expired"
			}
			warnings = append(warnings, report.Problem{Addon: addon, File: dir.Documents[addon].From.File, Message: fmt.Sprintf(
				"the certificate %q, which its chart generated, %s at %s; renew it with: %s",
				certificate.Subject, verb, certificate.NotAfter.Format(time.RFC3339), approveCommand(w, addon, []report.HoldKind{report.HoldCertificate}, nil))})
		}
	}
	return warnings
}
