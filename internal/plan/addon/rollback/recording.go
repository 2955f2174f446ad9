package rollback

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// keptVersions is how many are stored, beside the last healthy one and any that is in use.
const keptVersions = 5

// MaxCause bounds a text in the ledger or in a header.
const MaxCause = 240

// Recording is a version that is about to be replaced, or a change that is cancelled.
type Recording struct {
	Addon, ID string
	Present   Running
	// InForce knows the secret variables that Present was made with. It may be nil.
	InForce *applied.Copy
	// Next is the version that replaces it or is cancelled, and Digest is its digest.
	Next   []*manifest.Entry
	Digest string
	// Header lacks the number and the change.
	Header history.Header

	// Works is true when a failed change should come back to it.
	Works bool
	// Partial is true when some of it was never applied.
	Partial bool
	// Keep is a version that is in use, or 0.
	Keep int
}

// Content includes the secrets to hide when the version is shown. One that was rotated while no process ran is known only by its place.
func (r *Recording) Content(mask *secret.Mask) history.Content {
	content, manifests := r.Present.Content(), map[string][]byte{}
	if r.InForce != nil {
		content = withVariables(content, r.InForce)
	}
	for _, o := range content.Objects {
		manifests[o.ID] = o.Manifest
		content.Derived = append(content.Derived, mask.DerivedIn(o.Manifest)...)
		content.Secrets = append(content.Secrets, mask.Within(o.Manifest)...)
	}
	for _, next := range r.Next {
		content.Derived = append(content.Derived, mask.DerivedIn(next.JSON)...)
		if values := mask.Within(next.JSON); len(values) > 0 {
			before, _ := tree.Decode(manifests[next.ID()])
			content.Secrets = slices.Concat(content.Secrets, values, mask.Former(before, next.Tree()))
		}
	}
	content.Secrets = slices.Compact(slices.Sorted(slices.Values(content.Secrets)))
	content.Derived = sets.List(sets.New(content.Derived...))
	return content
}

// withVariables adds the secret variables that the running version was made with.
func withVariables(content history.Content, inForce *applied.Copy) history.Content {
	known, _ := inForce.Content()
	content.Variables, content.Secrets = known.Variables, slices.Sorted(maps.Values(known.Variables))
	content.Derived = known.Derived
	return content
}

// ContentOf returns some manifests as a version.
func ContentOf(entries []*manifest.Entry) (content history.Content) {
	for _, e := range entries {
		content.Objects = append(content.Objects, history.Object{ID: e.ID(), File: e.From.File, Digest: e.Digest, Manifest: e.JSON})
	}
	return content
}

// Addition is what stores a recording.
type Addition struct {
	Number int
	// Version is nil if the history has it already, as it has after a crash.
	Version *history.Entry
	// Surplus holds the numbers of the versions to delete afterwards.
	Surplus []int
}

// AddTo takes the recording's Content.
func (r *Recording) AddTo(h history.History, content history.Content) (Addition, error) {
	newest := h.Newest()
	before, _ := newest.Content()
	added, header := Addition{Number: newest.Number}, r.Header
	header.Change = Describe(before, content)
	same := before.SameObjects(content) && sets.New(before.Secrets...).HasAll(content.Secrets...)
	if header.Outcome == history.Cancelled {
		// An implied Namespace is part of the running version only if the set made it.
		attempt := slices.DeleteFunc(slices.Clone(r.Next), func(e *manifest.Entry) bool { return e.Kind == object.Namespace || !e.Usable() })
		running := history.Content{Objects: slices.DeleteFunc(slices.Clone(content.Objects), func(o history.Object) bool { return o.Key().Kind == object.Namespace })}
		header.Change = Describe(running, ContentOf(attempt))
	}
	if !same || newest.Outcome != header.Outcome && !r.Partial {
		added.Number++
		header.Number = added.Number
		version, err := history.New(header, content)
		if err != nil {
			return Addition{}, err
		}
		added.Version, h.Versions = &version, append(slices.Clip(h.Versions), version)
	}
	kept := sets.New(h.LastHealthy(), r.Keep)
	for _, v := range h.Versions[max(0, len(h.Versions)-keptVersions):] {
		kept.Insert(v.Number)
	}
	added.Surplus = sets.List(sets.KeySet(h.Secrets).Difference(kept))
	return added, nil
}
