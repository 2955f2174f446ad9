// Package manifest reads a directory of manifests, and binds them to what a server serves.
package manifest

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// The reader's limits.
const (
	maxFileBytes      = 64 << 20
	maxDirectoryBytes = 256 << 20
	maxObjects        = 100_000
	maxDepth          = 200
	maxFolderDepth    = 32
	// maxDocumentValues keeps the parser's tree within a few hundred MiB.
	maxDocumentValues = 1_000_000
	// maxAliasBytes bounds what the aliases of one file expand to.
	maxAliasBytes = 16 << 20
)

// Origin is a place in the directory.
type Origin struct {
	Addon string
	// File is relative to the directory.
	File string
	// Line is 0 when the whole file is meant.
	Line int
}

func (o Origin) String() string {
	if o.Line == 0 {
		return o.File
	}
	return fmt.Sprintf("%s:%d", o.File, o.Line)
}

// Problem is something wrong at a place.
type Problem struct {
	Origin
	Message string
}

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
}

// Directory is the result of one reading. It is not changed once it is returned.
type Directory struct {
	Manifests []*Manifest
	// Problems lists what could not be read. Any of them means that the directory is not whole.
	Problems []Problem
	// Blank lists the files that hold nothing, not even a comment.
	Blank []Origin
	// Addons holds every addon that has a file, readable or not.
	Addons   map[string]bool
	Revision Revision
	// Folders lists the folders in which a change may change the result.
	Folders []string
}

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
	document, _ := tree.Decode(m.JSON)
	if namespace == "" {
		tree.Set(document, nil, "metadata", "namespace")
	} else {
		tree.Set(document, namespace, "metadata", "namespace")
	}
	// The document was parsed once already.
	moved, _ := newManifest(document, m.From)
	moved.Invalid, moved.UnknownField = m.Invalid, m.UnknownField
	return moved
}
