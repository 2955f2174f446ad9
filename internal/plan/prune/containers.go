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
func KeptByContents(contents model.Answer, leaving func(*object.Object) bool) Obstacle {
	if contents.Err != nil {
		return obstacle(report.CauseReadFailed, fmt.Sprintf("its contents cannot be listed: %v", contents.Err))
	}
	for _, o := range occupants(contents.Objects) {
		if !leaving(o) {
			return obstacle(report.CauseInUse, "it holds "+o.Key.String())
		}
	}
	return Obstacle{}
}

// addContents records that a stale object needs its Namespace and its CRD.
func (u usage) addContents(verdicts []Verdict) {
	for _, v := range verdicts {
		if !v.free() || !object.IsContainer(v.Kind) {
			continue
		}
		for _, inner := range verdicts {
			if v.Contains(inner.Key) && !inner.Deleting && inner.ControllerUID == "" {
				u.add(inner.Key, "is in it", v.Key)
			}
		}
	}
}

// containerUnused is the part of rule 5 that looks inside Namespaces and CRDs.
func containerUnused(in *input, earlier []Verdict) check {
	return func(v Verdict) Obstacle {
		if !object.IsContainer(v.Kind) {
			return Obstacle{}
		}
		for _, entry := range in.Desired.Entries {
			if v.Contains(entry.Key) {
				return obstacle(report.CauseInUse, fmt.Sprintf("kept: the manifest of %s needs it", entry.Key))
			}
		}
		// A stale object in it passes its own hold on.
		h := KeptByContents(in.reader.Ask(model.ContentsOf(v.Object)), func(o *object.Object) bool {
			place, stale := in.usage.place[o.Key]
			return stale && earlier[place].UID == o.UID
		})
		if h.Keeps() {
			h.Reason = "kept: " + h.Reason
		}
		return h
	}
}
