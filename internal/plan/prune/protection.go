package prune

import (
	"maps"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/ledger"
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
	why func(l *ledger.Ledger, s *Stale) string
}

func when(applies bool, reason string) string {
	if applies {
		return reason
	}
	return ""
}

var protections = []protection{
	{report.CausePaused, true, func(l *ledger.Ledger, s *Stale) string {
		_, paused := l.PauseOf(s.Addon)
		return when(paused || s.Paused(), "it is paused")
	}},
	{report.CauseMode, false, func(_ *ledger.Ledger, s *Stale) string {
		return when(s.Mode() != object.Reconcile && s.Mode() != object.NoMode, "its mode is "+string(s.Mode()))
	}},
	{report.CauseAdmissionControl, false, func(_ *ledger.Ledger, s *Stale) string {
		return when(s.Addon == object.AdmissionAddon && s.Set() != "", "admission controls are never pruned")
	}},
	{report.CauseHandedIn, true, func(_ *ledger.Ledger, s *Stale) string {
		return when(s.Incoming(), "another set handed it in, and no manifest has named it yet")
	}},
	{report.CauseControllerOwned, true, func(_ *ledger.Ledger, s *Stale) string {
		return when(s.ControllerUID != "", "a controller owns it")
	}},
	{report.CauseKeepAnnotation, true, func(_ *ledger.Ledger, s *Stale) string {
		return when(s.KeptBy() != "", "it has the annotation "+s.KeptBy())
	}},
	{report.CauseOtherTool, true, func(_ *ledger.Ledger, s *Stale) string {
		claim := otherToolsClaim(s.Object)
		return when(claim != "", "another tool claims it ("+claim+")")
	}},
}

// unprotected is rule 5. The contents of Namespaces and CRDs are in containers.go.
func unprotected(w *model.World, s *Stale) Hold {
	for _, p := range protections {
		if why := p.why(&w.Ledger.Ledger, s); why != "" {
			return hold(p.cause, "kept: "+why)
		}
	}
	return Hold{}
}

// KeptFromDelete says why "delete --set" leaves an object, or "". A container's contents may keep it too.
func KeptFromDelete(l *ledger.Ledger, o *object.Object) string {
	if o.Is(object.AdoptedMark) {
		return "it was adopted"
	}
	for _, p := range protections {
		if why := p.why(l, &Stale{Object: o, Addon: o.Addon()}); p.againstDelete && why != "" {
			return why
		}
	}
	return ""
}

// otherToolsClaim returns a label or annotation of another tool that the object's manifest did not put there, or "".
func otherToolsClaim(o *object.Object) string {
	for _, section := range []struct {
		name   string
		values map[string]string
	}{{"labels", o.Labels}, {"annotations", o.Annotations}} {
		for _, key := range slices.Sorted(maps.Keys(section.values)) {
			if isClaim(key) && !diff.PutThere(o, section.name, key) {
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
	return key == "app.kubernetes.io/managed-by" || key == "argocd.argoproj.io/tracking-id" || strings.HasSuffix(domain, ".toolkit.fluxcd.io")
}
