package manifest

import (
	"github.com/addonmanager/addon-manager/internal/tree"
)

// derivedStream is what a stream holds once the variables are replaced.
type derivedStream struct {
	variables *Variables
	stream    *Stream
	settings  []*AddonDocument
	problem   *Problem
}

func (s *Stream) derive(variables *Variables) *derivedStream {
	if s.derived != nil && s.derived.variables == variables {
		return s.derived
	}
	d := &derivedStream{variables: variables, stream: s}
	if s.refers {
		d.stream = &Stream{origin: s.origin, generated: s.generated, blank: s.blank, variables: variables, text: s.source, objects: EstimateObjects(s.source)}
	}
	if s.declares {
		err := s.parser().each(s.source, func(doc document, value tree.Value) *LineError {
			if !isAddonDocument(value) {
				return nil
			}
			settings, err := readAddonDocument(doc, tree.MapAt(value), variables)
			if s.generated {
				settings.From.Line, settings.Chart.At.Line = 0, 0
			}
			d.settings = append(d.settings, settings)
			return err
		})
		if err != nil {
			d.problem = s.locate(err)
		}
	}
	s.derived = d
	return d
}

// Refers reports whether the text holds a reference to a variable.
func (s *Stream) Refers() bool { return s.refers }

// Declares reports whether the text may hold an Addon document.
func (s *Stream) Declares() bool { return s.declares }

// AddonDocuments returns the stream's Addon documents. With a problem, they are incomplete.
func (s *Stream) AddonDocuments(variables *Variables) ([]*AddonDocument, *Problem) {
	d := s.derive(variables)
	return d.settings, d.problem
}

// With returns the stream with the variables replaced. It is the same one while they are.
func (s *Stream) With(variables *Variables) *Stream { return s.derive(variables).stream }
