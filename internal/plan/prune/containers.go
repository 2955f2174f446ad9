package prune

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// occupants returns the contents that someone would miss.
func occupants(contents []*object.Object) []*object.Object {
	services := sets.New[string]()
	for _, o := range contents {
		if o.Kind == object.Service {
			services.Insert(o.Name)
		}
	}
	found := slices.DeleteFunc(slices.Clone(contents), func(o *object.Object) bool {
		return o.ControllerUID != "" || o.Deleting ||
			o.Kind == object.ServiceAccount && o.Name == "default" ||
			o.Kind == object.ConfigMap && o.Name == "kube-root-ca.crt" ||
			// Endpoints are their Service's child, with no owner reference to say so.
			o.Kind == object.Endpoints && (services.Has(o.Name) || o.Labels["endpoints.kubernetes.io/managed-by"] != "" || o.LabelledSet() != "" && o.Set() == "")
	})
	slices.SortFunc(found, func(a, b *object.Object) int { return a.Compare(b.Key) })
	return found
}

// KeptByContents holds a Namespace or CRD unless everything in it is known to be leaving too.
func KeptByContents(contents model.Answer, leaving func(*object.Object) bool) Hold {
	if contents.Err != nil {
		return hold(report.CauseReadFailed, fmt.Sprintf("its contents cannot be listed: %v", contents.Err))
	}
	for _, o := range occupants(contents.Objects) {
		if !leaving(o) {
			return hold(report.CauseInUse, "it holds "+o.Key.String())
		}
	}
	return Hold{}
}

func byUID(verdicts []Verdict) map[string]Verdict {
	found := make(map[string]Verdict, len(verdicts))
	for _, v := range verdicts {
		found[v.UID] = v
	}
	return found
}

// containerUnused is the part of rule 5 that looks inside Namespaces and CRDs.
func containerUnused(in *input, earlier []Verdict) check {
	others := byUID(earlier)
	return func(v Verdict) Hold {
		if !object.IsContainer(v.Kind) || v.Deleting {
			return Hold{}
		}
		for _, entry := range in.Desired.Entries {
			if v.Contains(entry.Key) {
				return hold(report.CauseInUse, fmt.Sprintf("kept: the manifest of %s needs it", entry.Key))
			}
		}
		need := model.ContentsOf(v.Object)
		h := KeptByContents(in.Facts.Answer(need), func(o *object.Object) bool {
			inner, stale := others[o.UID]
			return stale && inner.Candidate()
		})
		if h.Holds() {
			h.Reason = "kept: " + h.Reason
		}
		h.needs = []model.Need{need}
		return h
	}
}

// containersWaitForContents passes a hold on any of the contents on to their container, approved or not.
func containersWaitForContents(w *model.World, verdicts []Verdict) []Verdict {
	others := byUID(verdicts)
	verdicts = slices.Clone(verdicts)
	for i, v := range verdicts {
		if !object.IsContainer(v.Kind) || v.Deleting || len(v.Holds) > 0 {
			continue
		}
		for _, o := range occupants(w.Facts.Answer(model.ContentsOf(v.Object)).Objects) {
			if inner := others[o.UID].First(); inner.Holds() {
				inner.Reason = fmt.Sprintf("it holds %s, which is not pruned yet", o.Key)
				verdicts[i] = v.with(inner.Rule, inner)
				break
			}
		}
	}
	return verdicts
}
