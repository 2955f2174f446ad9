package prune

import (
	"maps"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// protection is one part of rule 5 that needs only the object and the ledger.
type protection struct {
	cause report.Cause
	// againstDelete is true when it keeps the object from "delete --set" too.
	againstDelete bool
	// why returns the reason, or "".
	why func(w *model.World, s *Stale) string
}

func when(applies bool, reason string) string {
	if applies {
		return reason
	}
	return ""
}

var protections = []protection{
	{report.CausePaused, true, func(w *model.World, s *Stale) string {
		if w.LacksVersion(s.Addon) {
			return "its addon is rolled back to a version that cannot be read"
		}
		return when(w.Paused(s.Addon) || s.Paused(), "it is paused")
	}},
	{report.CauseMode, false, func(_ *model.World, s *Stale) string {
		return when(s.Mode() != object.Reconcile && s.Mode() != object.NoMode, "its mode is "+string(s.Mode()))
	}},
	{report.CauseAdmissionControl, false, func(_ *model.World, s *Stale) string {
		return when(s.Addon == object.AdmissionAddon && s.Set() != "", "admission controls are never pruned")
	}},
	{report.CauseHandedIn, true, func(_ *model.World, s *Stale) string {
		return when(s.Incoming(), "another set handed it in, and no manifest has named it yet")
	}},
	{report.CauseControllerOwned, true, func(_ *model.World, s *Stale) string {
		return when(s.ControllerUID != "", "a controller owns it")
	}},
	{report.CauseKeepAnnotation, true, func(_ *model.World, s *Stale) string {
		return when(s.KeptBy() != "", "it has the annotation "+s.KeptBy())
	}},
	{report.CauseOtherTool, true, func(w *model.World, s *Stale) string {
		claim := otherToolsClaim(s.Object, takenFromHelm(w, s.Object))
		return when(claim != "", "another tool claims it ("+claim+")")
	}},
}

// unprotected is rule 5. The contents of Namespaces and CRDs are in containers.go.
func unprotected(w *model.World, s *Stale) Obstacle {
	for _, p := range protections {
		if why := p.why(w, s); why != "" {
			return obstacle(p.cause, "kept: "+why)
		}
	}
	return Obstacle{}
}

const managedByLabel = "app.kubernetes.io/managed-by"

// takenFromHelm is true for an object of the very release that its addon's chart has taken over.
func takenFromHelm(w *model.World, o *object.Object) bool {
	return o.HelmRelease() != "" && o.HelmRelease() == w.Ledger.Record(o.Addon()).Removal.Release
}

// otherToolsClaim returns a label or annotation of another tool that the object's manifest did not put there, or "".
func otherToolsClaim(o *object.Object, butHelms bool) string {
	for _, section := range []struct {
		name   string
		values map[string]string
	}{{"labels", o.Labels}, {"annotations", o.Annotations}} {
		for _, key := range slices.Sorted(maps.Keys(section.values)) {
			excused := butHelms && (strings.HasPrefix(key, object.HelmPrefix) || key == managedByLabel && section.values[key] == "Helm")
			if isClaim(key) && !excused && !diff.PutThere(o, section.name, key) {
				return key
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
	return key == managedByLabel || key == "argocd.argoproj.io/tracking-id" || strings.HasSuffix(domain, ".toolkit.fluxcd.io")
}
