package manifest

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

// Release is the name and namespace under which a chart is rendered.
type Release struct{ Name, Namespace string }

// String returns namespace/name, or "" for nil.
func (r *Release) String() string {
	if r == nil {
		return ""
	}
	return r.Namespace + "/" + r.Name
}

// Installation is what a set knows of a chart addon, and the files do not say.
type Installation struct {
	// Default is the release name that applies if the Addon document gives none, or "" for the addon's name.
	Default string
	// Installed is true once an install of Release has completed.
	Release   Release
	Installed bool
	// Refusal says why the chart must not be rendered, or is "".
	Refusal string
}

// ChartSource is what an addon's files say of its chart, whether or not it could be rendered.
type ChartSource struct {
	// Written covers the chart's files and the values.
	Written
	// Name is the chart's own, or "" if it could not be loaded. Path is relative to the directory.
	Name, Path string
	// Release is the one that it is rendered for. NamedInFile is true if the Addon document gives its name.
	Release     Release
	NamedInFile bool
}

func (c ChartSource) equal(other ChartSource) bool { return reflect.DeepEqual(c, other) }

// Chart is what a chart gave. It is not changed once it is shared.
type Chart struct {
	// Manifests and Hooks are in Helm's order of kinds.
	Manifests, Hooks []*Manifest
	// Certificates are those that it generated, and CertificateHolders the objects that have them, with no namespace.
	Certificates       []memory.Certificate
	CertificateHolders []object.Key
	Derived            secret.Derived
	// Remembers is true when it rests on a memory in the cluster.
	Remembers bool
	// Installed is true if it was rendered for a release that is installed: the set said so, or the render found Helm's record or live objects.
	Installed bool
}

// HoldsCertificate reports whether an object has one that the chart, which may be nil, generated.
func (c *Chart) HoldsCertificate(key object.Key) bool {
	return c != nil && slices.Contains(c.CertificateHolders, object.Key{Kind: key.Kind, Name: key.Name})
}

// ParseRendered reads a document of a chart's output. As in Helm, the last of a repeated key counts.
// template is named in the problems of the manifests, which have no lines.
func ParseRendered(text string, from Origin, template string) ([]*Manifest, *LineError) {
	if EstimateObjects([]byte(text)) > maxObjects {
		return nil, overLimit(0, tooManyObjects)
	}
	normal, err := Decode([]byte(text))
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

// renderedHeader is what a chart's manifest has besides its JSON.
type renderedHeader struct {
	From                  Origin
	Invalid, UnknownField *Problem
	Written               schema.GroupVersionKind
	Part                  Part
}

// MarshalBinary is for sending a chart's manifest to another process: a line of header, and then the JSON.
func (m *Manifest) MarshalBinary() ([]byte, error) {
	header, err := json.Marshal(renderedHeader{m.From, m.Invalid, m.UnknownField, m.Written, m.Part})
	return slices.Concat(header, []byte("\n"), m.JSON), err
}

// UnmarshalBinary is for receiving it.
func (m *Manifest) UnmarshalBinary(data []byte) (err error) {
	var h renderedHeader
	header, content, _ := bytes.Cut(data, []byte("\n"))
	if err = json.Unmarshal(header, &h); err != nil {
		return err
	}
	*m = Manifest{From: h.From, Digest: object.Digest(string(content)), Invalid: h.Invalid, UnknownField: h.UnknownField, Written: h.Written, Part: h.Part}
	m.Object, _, err = object.Parse(h.Written, bytes.Clone(content))
	return err
}
