package chart

import (
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file keeps the texts that Helm installed where no result can give them.

func pinID(key object.Key, path []string, text string) string {
	// The indexes of lists shift with other values.
	fields := slices.DeleteFunc(slices.Clone(path), func(step string) bool { return strings.Trim(step, "0123456789") == "" })
	return object.Digest(key.ID(), strings.Join(fields, "/"), text)
}

// findPins is for what cannot be traced back to a call: certificates, dates, and checksums of generated values.
func (j *job) findPins(rendered, again []*manifest.Manifest, installed *installation) map[string]string {
	pins, others := map[string]string{}, map[object.Key]tree.Map{}
	for _, o := range again {
		others[o.Key] = o.Tree()
	}
	for _, o := range rendered {
		for path, text := range tree.Texts(o.Tree()) {
			there := tree.String(installed.objects[j.keyOf(o)], path...)
			// At Helm's install, a checksum was of values that no lookup can find.
			isChecksum := strings.HasPrefix(tree.Dotted(path), "spec.template.metadata.annotations.")
			if there != "" && there != text && (isChecksum || tree.String(others[o.Key], path...) != text) {
				pins[pinID(o.Key, path, text)] = there
			}
		}
	}
	return pins
}

func applyPins(rendered []*manifest.Manifest, pins map[string]string) []*manifest.Manifest {
	if len(pins) == 0 {
		return rendered
	}
	pinned := make([]*manifest.Manifest, len(rendered))
	for i, o := range rendered {
		pinned[i] = o.Edited(func(document tree.Map) {
			for path, text := range tree.Texts(document) {
				if there, found := pins[pinID(o.Key, path, text)]; found {
					tree.Set(document, there, path...)
				}
			}
		})
	}
	return pinned
}

// movePins gives them to the objects in the release's new namespace.
func (j *job) movePins(rendered []*manifest.Manifest, pins map[string]string, former string) {
	for _, o := range rendered {
		if o.Namespace != j.Release.Namespace || len(pins) == 0 {
			continue
		}
		was := o.Key
		was.Namespace = former
		for path, text := range tree.Texts(o.Tree()) {
			if there, found := pins[pinID(was, path, text)]; found {
				pins[pinID(o.Key, path, text)] = there
			}
		}
	}
}
