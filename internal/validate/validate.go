// Package validate checks a directory with no cluster.
package validate

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/explain"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Options say what to check, and for which cluster.
type Options struct {
	model.Options
	Directory string
	// Previous, if set, is the directory before a change.
	Previous  string
	Namespace string
	// KubeMinor is the x of Kubernetes 1.x.
	KubeMinor int
	// KubeVersion is what charts are told.
	KubeVersion    string
	VariablesFiles []string
	// Log, which may be nil, gets kustomize's warnings.
	Log *slog.Logger
}

// reading reads directories that share their secrets and what their charts generate, so that they can be compared.
type reading struct {
	Options
	ctx           context.Context
	installations map[string]manifest.Installation
	mask          *secret.Mask
	results       map[string][]memory.Result
}

func newReading(ctx context.Context, o Options) reading {
	return reading{Options: o, ctx: ctx, mask: &secret.Mask{}}
}

// Result is what was found.
type Result struct {
	Version  int              `json:"version"`
	Addons   int              `json:"addons"`
	Objects  int              `json:"objects"`
	Failures []report.Problem `json:"failures"`
	Warnings []report.Problem `json:"warnings"`
	// Previous is set when there is a previous directory.
	Previous *Comparison `json:"previous,omitempty"`
}

// Check reads the directory and reports everything that is wrong with it.
func Check(ctx context.Context, options Options) Result {
	o := newReading(ctx, options)
	var r Result
	if o.Previous == "" {
		r = o.check(o.load(o.Directory))
	} else {
		o.results = map[string][]memory.Result{}
		previous, _ := o.load(o.Previous)
		desired, served := o.loadAfter(previous)
		r = o.check(desired, served)
		r.compare(previous, desired, o)
	}
	secret.Hide(o.mask, &r)
	return r
}

func (o reading) check(desired *manifest.Desired, served *catalog.Catalog) Result {
	r := Result{Version: report.Version, Addons: len(desired.Addons), Objects: len(desired.Entries), Failures: []report.Problem{}, Warnings: []report.Problem{}}
	for _, problem := range desired.Directory.Problems {
		r.fail(problem, object.Key{})
	}
	for _, warning := range desired.Directory.Warnings {
		r.warn(warning.Origin, object.Key{}, warning.Message)
	}
	for _, blank := range desired.Directory.Blank {
		r.warn(blank, object.Key{}, "the file, or an input of its build, is blank, which keeps whatever came from it from being pruned")
	}
	if len(desired.Entries) == 0 && len(r.Failures) == 0 && !o.AllowEmpty {
		r.warn(manifest.Origin{}, object.Key{}, "the directory names no object")
	}
	for _, addon := range desired.Addons {
		if addon.Fault != nil {
			r.fail(*addon.Fault, object.Key{})
		}
		for _, hook := range addon.Hooks {
			if hook.InstallsOrUpgrades() {
				r.checkEntry(hook.Entry, served, o.KubeMinor)
			}
		}
	}
	for _, e := range desired.Entries {
		r.checkEntry(e, served, o.KubeMinor)
		if namespace := blockedNamespace(e, desired); namespace != "" {
			r.warn(e.From, e.Key, fmt.Sprintf("a fail-closed webhook for pods covers %s, which this directory uses: with no pod behind it yet, it can block a first boot", namespace))
		}
	}
	return r
}

func (r *Result) fail(problem manifest.Problem, key object.Key) {
	r.Failures = append(r.Failures, explain.ProblemAt(problem, key))
}

func (r *Result) warn(at manifest.Origin, key object.Key, message string) {
	r.Warnings = append(r.Warnings, explain.ProblemAt(manifest.Problem{Origin: at, Message: message}, key))
}

// load takes a kind from outside Kubernetes on trust, unless the directory defines it.
func (o reading) load(root string) (*manifest.Desired, *catalog.Catalog) {
	files := desired.NewLoader(desired.Config{
		Directory: root, Namespace: o.Namespace, Set: o.Set, VariablesFiles: o.VariablesFiles, Mask: o.mask, Log: o.Log,
		KubeVersion: o.KubeVersion, Results: o.results, Installations: o.installations,
	})
	defer files.Close()
	files.Connect(o.ctx, nil, nil)
	files.Read()
	dir := files.Desired(catalog.BuiltIn(o.KubeMinor, nil)).Directory
	manifests := dir.Manifests
	for _, chart := range dir.Charts {
		manifests = slices.Concat(manifests, chart.Hooks)
	}
	var custom []catalog.Resource
	defined := map[object.Kind]bool{}
	for _, m := range manifests {
		for _, version := range m.DefinesVersions {
			defined[m.Defines] = true
			custom = append(custom, catalog.Resource{Kind: m.Defines, Version: version, Namespaced: m.DefinesNamespaced, Stored: true})
		}
	}
	for _, m := range manifests {
		if !defined[m.Kind] && catalog.IsCustom(m.Kind) {
			if r := (catalog.Resource{Kind: m.Kind, Version: m.Version, Namespaced: true, Stored: true}); !slices.Contains(custom, r) {
				custom = append(custom, r)
			}
		}
	}
	served := catalog.BuiltIn(o.KubeMinor, custom)
	return files.Desired(served), served
}

func (r *Result) checkEntry(e *manifest.Entry, served *catalog.Catalog, minor int) {
	switch removed := catalog.RemovedIn(e.Written); {
	case e.Unserved && removed != 0 && removed <= minor:
		instead := "it has no replacement"
		if replacement, found := served.Preferred(e.Kind); found {
			instead = "use " + replacement.GVK().GroupVersion().String()
		}
		r.warn(e.From, e.Key, fmt.Sprintf("Kubernetes 1.%d removed %s from %s; %s", removed, e.Kind.Kind, e.Written.GroupVersion(), instead))
		if e.Invalid != nil {
			r.fail(*e.Invalid, e.Key)
		}
	case e.Fault != nil:
		r.fail(*e.Fault, e.Key)
	}
	if e.UnknownField != nil {
		r.fail(*e.UnknownField, e.Key)
	}
	if e.Skipped != "" {
		r.warn(e.From, e.Key, e.Skipped)
	}
	for _, key := range slices.Sorted(maps.Keys(e.Labels)) {
		if strings.HasPrefix(key, object.Prefix) {
			r.warn(e.From, e.Key, fmt.Sprintf("unknown label %s; our settings are annotations", key))
		}
	}
	switches := []string{object.PruneAnnotation, object.PausedAnnotation, object.RecreateAnnotation, object.RollAnnotation}
	for _, key := range slices.Sorted(maps.Keys(e.Annotations)) {
		if value := e.Annotations[key]; slices.Contains(switches, key) && value != "true" && value != "false" {
			r.warn(e.From, e.Key, key+` must be "true" or "false"`)
		} else if strings.HasPrefix(key, object.Prefix) && !slices.Contains(object.UserAnnotations, key) {
			r.warn(e.From, e.Key, fmt.Sprintf("unknown annotation %s; known: %s", key, strings.Join(object.UserAnnotations, ", ")))
		}
	}
}
