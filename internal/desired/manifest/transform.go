package manifest

import (
	"slices"

	"github.com/addonmanager/addon-manager/internal/tree"
)

// Transform changes documents after they are rendered, and before they are checked. It is not changed once it is shared.
type Transform interface {
	// concerns is false for a stream that it would leave as it is, and which is therefore not parsed again.
	concerns(s *Stream) bool
	apply(d *document, fields tree.Map) *LineError
}

// With returns the stream as the transforms leave it, one after another. It is the same one while they are.
func (s *Stream) With(transforms ...Transform) *Stream {
	transforms = slices.DeleteFunc(slices.Clone(transforms), func(t Transform) bool { return !t.concerns(s) })
	if len(transforms) == 0 {
		return s
	}
	if s.derived == nil || !slices.Equal(s.derived.transforms, transforms) {
		s.derived = &Stream{origin: s.origin, generated: s.generated, blank: s.blank, transforms: transforms, text: s.source, objects: EstimateObjects(s.source)}
	}
	return s.derived
}

func (*Variables) concerns(s *Stream) bool { return s.references.Any() }

func (v *Variables) apply(d *document, fields tree.Map) *LineError {
	d.written, d.hasVariables = v.describe(fields), true
	return d.substitute(fields, v, "metadata.name", "metadata.namespace")
}
