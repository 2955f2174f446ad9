// Package manifest parses and checks manifests, and binds them to what a server serves.
// It does no I/O, so that the planner can import it.
package manifest

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Manifest is one object as the user wrote it. Its JSON is what kubectl would store as
// last applied.
type Manifest struct {
	*object.Object
	From   Origin
	Digest string
	// Invalid is set when the document names an object but cannot be applied.
	Invalid *Problem
	// UnknownField is a field that the compiled-in type lacks: misspelt, or newer than we are.
	UnknownField *Problem
	// Written is the kind as the manifest has it, perhaps under a former group.
	Written schema.GroupVersionKind
	Part    Part

	// written describes its document, if that uses a secret variable.
	written Written
}

// Part says which part of a chart a manifest is from.
type Part int

// The parts.
const (
	// Plain is no part of a chart.
	Plain Part = iota
	Template
	// Definition is from crds/.
	Definition
)

// newManifest takes over the document.
func newManifest(document tree.Map, from Origin) (*Manifest, error) {
	metadata := tree.MapAt(document, "metadata")
	annotations := tree.MapAt(metadata, "annotations")
	if metadata["annotations"] == nil {
		annotations = tree.Map{}
		metadata["annotations"] = annotations
	}
	// An export of an object that we manage carries our marks.
	delete(annotations, object.LastAppliedAnnotation)
	for _, mark := range object.MarkAnnotations {
		delete(annotations, mark)
	}
	delete(tree.MapAt(metadata, "labels"), object.SetLabel)

	data := append(tree.Encode(document), '\n')
	o, _, err := object.Parse(kindOf(document), data)
	if err != nil {
		return nil, err
	}
	return &Manifest{Object: o, From: from, Written: kindOf(document), Digest: object.Digest(string(data))}, nil
}

// inNamespace returns the manifest with its namespace filled in or taken out.
func (m *Manifest) inNamespace(namespace string) *Manifest {
	if m.Namespace == namespace {
		return m
	}
	return m.Edited(func(document tree.Map) {
		if namespace == "" {
			tree.Set(document, nil, "metadata", "namespace")
		} else {
			tree.Set(document, namespace, "metadata", "namespace")
		}
	})
}

// Edited returns the manifest as if it had been written otherwise.
func (m *Manifest) Edited(edit func(document tree.Map)) *Manifest {
	document, _ := tree.Decode(m.JSON)
	edit(document)
	// The document was parsed once already.
	edited, _ := newManifest(document, m.From)
	edited.Invalid, edited.UnknownField = m.Invalid, m.UnknownField
	edited.Part, edited.written = m.Part, m.written
	return edited
}

func (m *Manifest) dropLines() {
	m.From.Line = 0
	for _, problem := range []*Problem{m.Invalid, m.UnknownField} {
		if problem != nil {
			problem.Line = 0
		}
	}
}
