package kustomize

import (
	"bytes"
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file looks at the kustomizations before the build, for what kustomize would not refuse or not tell.

// errBlankPatch keeps a file that was cut off from undoing what it patched.
var errBlankPatch = errors.New("the patch is blank; fill it, or take it out of the kustomization")

// survey returns the number of a folder's objects. It counts a base once for each way that leads to it.
func (g *guardedFS) survey(folder string) (objects int, _ error) {
	if known, found := g.objects[folder]; found {
		return known, nil
	}
	// This ends a cycle.
	g.objects[folder] = 0
	for _, name := range source.KustomizationNames() {
		location := filepath.Join(folder, name)
		data, err := g.ReadFile(location)
		if g.refusal != nil {
			return 0, g.refusal
		}
		text, invalid := manifest.Decode(data)
		if err != nil || invalid != nil {
			continue
		}
		g.noteDeprecated(data)
		for document := range manifest.YAMLDocuments(text) {
			if folder == g.root {
				g.out.IsPart = tree.String(document.Value, "kind") == "Component"
			}
			if objects, err = g.surveyInputs(folder, tree.MapAt(document.Value)); err != nil {
				return 0, g.refuse(location, err)
			}
		}
	}
	g.objects[folder] = objects
	return objects, nil
}

// noteDeprecated keeps the warnings that kustomize only prints.
func (g *guardedFS) noteDeprecated(data []byte) {
	var kustomization types.Kustomization
	if kustomization.Unmarshal(data) == nil {
		for _, warning := range *kustomization.CheckDeprecatedFields() {
			g.out.Warnings = append(g.out.Warnings, strings.TrimPrefix(warning, "# Warning: "))
		}
	}
}

// input is a file or folder that a kustomization names in a field.
type input struct {
	field, location string
	isFolder        bool
}

func (g *guardedFS) surveyInputs(folder string, kustomization tree.Map) (objects int, _ error) {
	for field, value := range kustomization {
		switch field = strings.ToLower(field); {
		case strings.HasPrefix(field, "helmchart") && !tree.IsZero(value):
			return 0, errHelmCharts
		case field == "openapi":
			g.hasSchema = true
		}
	}
	var inputs []input
	_ = eachPath(kustomization, "", func(field, written string) error {
		_, after, hasKey := strings.Cut(written, "=")
		if hasKey && field == "files" {
			written = after
		}
		// What is written in line is no path.
		if !strings.ContainsAny(written, "\n{") {
			if found := g.ask(question{Location: filepath.Join(folder, written)}); found.Failure == nil {
				inputs = append(inputs, input{field, found.Location, found.IsFolder})
				return nil
			}
		}
		g.lacksNamedFile = g.lacksNamedFile || hasKey && dataPathFields.Has(field)
		return nil
	})
	slices.SortFunc(inputs, func(a, b input) int { return strings.Compare(a.location, b.location) })
	for _, in := range inputs {
		own, err := g.surveyInput(in)
		objects += own
		if err = cmp.Or(err, manifest.CheckCount(objects)); err != nil {
			return 0, err
		}
	}
	return objects, nil
}

func (g *guardedFS) surveyInput(in input) (objects int, err error) {
	if in.isFolder {
		objects, err = g.survey(in.location)
		if pluginFields.Has(in.field) && !slices.Contains(g.pluginFolders, in.location) {
			g.pluginFolders = append(g.pluginFolders, in.location)
		}
		return objects, err
	}
	if _, found := g.objects[in.location]; !found && !dataPathFields.Has(in.field) {
		data, err := g.content(in.location)
		blank := err == nil && len(bytes.TrimSpace(data)) == 0
		if blank && patchFields.Has(in.field) {
			return 0, g.refuse(in.location, errBlankPatch)
		}
		g.objects[in.location], g.out.LacksInput = manifest.EstimateObjects(data), g.out.LacksInput || blank
	}
	return g.objects[in.location], nil
}
