package manifest

import (
	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

// Release is the name and namespace under which a chart is rendered.
type Release struct{ Name, Namespace string }

func (r Release) String() string { return r.Namespace + "/" + r.Name }

// Chart is what a chart gave. It is not changed once it is shared.
type Chart struct {
	// Manifests and Hooks are in Helm's order of kinds.
	Manifests, Hooks []*Manifest
	Certificates     []memory.Certificate
	// Remembers is true when it rests on a memory in the cluster.
	Remembers bool
}

// ParseRendered reads a document of a chart's output. As in Helm, the last of a repeated key counts.
// template is named in the problems of the manifests, which have no lines.
func ParseRendered(text string, from Origin, template string) ([]*Manifest, *LineError) {
	if estimateObjects([]byte(text)) > maxObjects {
		return nil, overLimit(0, tooManyObjects)
	}
	normal, err := ToText([]byte(text))
	if err != nil {
		return nil, err
	}
	manifests, err := parser{from: from, onlyYAML: true, repeated: func(*LineError) {}, rendered: true}.manifests(normal)
	for _, m := range manifests {
		m.dropLines()
		m.Part = Template
		for _, problem := range []*Problem{m.Invalid, m.UnknownField} {
			if problem != nil {
				problem.Message += " (in " + template + ")"
			}
		}
	}
	return manifests, err
}
